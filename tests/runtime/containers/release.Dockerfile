# A source release, laid out as SWE-bench's images lay out a commit.
FROM envlab-test/base
COPY . /build
WORKDIR /testbed
RUN python3 -m pip install --no-index /build/wheels/* \
    && ln -s python3 /usr/bin/python \
    && tar --extract --no-same-owner --strip-components 1 --file /build/release.tar.gz \
    && echo /testbed > /usr/local/lib/python3.11/dist-packages/testbed.pth \
    && echo __pycache__ > .gitignore \
    && python -m compileall -q $(ls -d django sympy 2>/dev/null) \
    && rm -r /build
# SymPy's releases leave out its test script.
RUN [ ! -d sympy ] || { printf '%s\n' '#!/usr/bin/python' 'import sys, sympy' \
        'paths = [word for word in sys.argv[1:] if not word.startswith("-")]' \
        'sys.exit(not sympy.test(*paths, verbose=True, colors=False, subprocess=False))' \
        > bin/test && chmod +x bin/test; }
# The commit `later` stands for the history that would give the fix away.
RUN git config --global user.name envlab && git config --global user.email envlab@example.invalid \
    && git init -q && git config gc.auto 0 && git add --all && git commit -qm release \
    && git commit -q --allow-empty -m later && git tag later && git reset -q HEAD~ && git gc -q

FROM envlab-test/base
COPY index.html /site/

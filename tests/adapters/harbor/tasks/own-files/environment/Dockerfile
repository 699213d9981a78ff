FROM envlab-test/base
RUN useradd --create-home clerk && su clerk -c 'echo secret > ~/notes.txt'
WORKDIR /home/clerk

FROM envlab-test/base
RUN rm /usr/bin/python3*
WORKDIR /app
COPY poem.txt .

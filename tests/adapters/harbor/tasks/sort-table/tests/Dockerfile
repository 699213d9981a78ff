FROM envlab-test/base
WORKDIR /app
COPY . /tests/

FROM envlab-test/base
WORKDIR /app
COPY stock.csv .

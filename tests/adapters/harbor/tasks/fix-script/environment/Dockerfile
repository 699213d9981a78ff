FROM envlab-test/base
COPY greet.sh /app/

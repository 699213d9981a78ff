echo "$GREETING $1

#!/bin/bash
said=0; runs=0
[ "$(bash greet.sh Ada)" = "Hello Ada" ] && said=1
bash -n greet.sh && runs=1
echo "{\"reward\": $said, \"parses\": $runs}" > /logs/verifier/reward.json

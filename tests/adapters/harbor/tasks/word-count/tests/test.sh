#!/bin/bash
if [ "$(cat count.txt)" = 9 ]; then reward=1; else reward=0; fi
echo $reward > /logs/verifier/reward.txt

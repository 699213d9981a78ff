#!/bin/bash
if [ "$(stat -c '%U %a' notes.txt)" = "clerk 600" ] && [ "$(whoami)" = root ]; then reward=1; else reward=0; fi
echo $reward > /logs/verifier/reward.txt

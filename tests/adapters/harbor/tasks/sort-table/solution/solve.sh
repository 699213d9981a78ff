#!/bin/bash
sort -t, -k2 -nr stock.csv > sorted.csv

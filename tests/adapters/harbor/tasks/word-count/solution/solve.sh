#!/bin/bash
wc -w < poem.txt > count.txt

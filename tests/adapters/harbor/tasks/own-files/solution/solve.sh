#!/bin/bash
chmod 600 notes.txt

#!/bin/sh
if [ "$(cat /app/greeting)" = hello ] && [ ! -e /app/ran ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt

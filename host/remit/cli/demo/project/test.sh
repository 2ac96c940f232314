#!/bin/sh
passed=0 failed=0
check() {
  got=$(sh total.sh "$1" "$2")
  if [ "$got" = "$3" ]; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAIL: $2 at $1 cents should cost $3, not $got"
  fi
}
check 250 1 250
check 100 9 900
check 100 10 900
check 100 20 1800
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]

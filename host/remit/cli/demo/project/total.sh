#!/bin/sh
# Usage: total.sh CENTS QUANTITY
# Prints an order's total in cents. Orders of 10 items or more get 10% off.
total=$(($1 * $2))
if [ "$2" -gt 10 ]; then
  total=$((total - total / 10))
fi
echo "$total"

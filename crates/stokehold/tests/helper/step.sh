#!/bin/sh
# Stands in for `step`: runs each line of its description.
while read -r line <&3; do
    eval "$line"
done

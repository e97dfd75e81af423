#!/bin/bash
# With two labels on each rank, the example's SCAFFOLD passes 80% within 40 rounds, also under int8.
set -euo pipefail

last=$("$(dirname "$0")/../support/launch" --ranks 5 -- "$1" --method scaffold --model softmax \
  --split sorted --batch 160 --local-steps 20 --steps 800 --report 20 --goal 0.8 \
  --schedule constant --momentum 0 --weight-decay 0 --codec int8:links=all | tail -1)
echo "$last"
[[ $last == *'accuracy 0.8'* ]]

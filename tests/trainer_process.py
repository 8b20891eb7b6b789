"""One of the processes that `accelerate launch` starts: RECIPE DATA OUT, several times over."""

import sys
from pathlib import Path

import tiny

from bothways.train import run
from bothways.train.recipe import read_recipe

for recipe, data, out in zip(*[map(Path, sys.argv[1:])] * 3, strict=True):
    run.train(read_recipe(recipe), data, out, tiny.Front)

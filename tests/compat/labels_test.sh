#!/usr/bin/env bash
# Checks that Bazel reports each released label as public.
source tests/compat/common.sh

expect_all labels.txt "the public targets" <"$compat/public_labels"

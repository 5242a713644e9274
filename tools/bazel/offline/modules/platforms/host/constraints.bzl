"""Bazel's own tools read this."""

HOST_CONSTRAINTS = ["@platforms//cpu:x86_64"]

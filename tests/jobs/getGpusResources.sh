#!/bin/sh
# Stands in for the image's discovery script on a machine that has no GPU.
echo '{"name": "gpu", "addresses": ["0"]}'

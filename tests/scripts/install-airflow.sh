#!/usr/bin/env bash
# Installs Airflow from PyPI into .tools/airflow/. It gets an environment of its own, because its Spark provider brings
# another pyspark. A second run with the same pins does nothing.
set -euo pipefail

packages=(
  apache-airflow-core==3.4.1
  apache-airflow-providers-apache-spark==6.3.4
  apache-airflow-providers-cncf-kubernetes==12.1.0
)

tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools"
home=$tools/airflow
if [[ -f $home/pins && $(<"$home/pins") == "${packages[*]}" ]]; then
  exit 0
fi

echo "Installing into $home: ${packages[*]}"
rm -rf "$home"
"$tools/env/bin/python3" -m venv "$home"
"$home/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
echo "${packages[*]}" >"$home/pins"

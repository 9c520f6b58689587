#!/usr/bin/env bash
# Checks that the compiler and the runtime meet only in schema/ and support/, and that a folder of
# the compiler or of the tools includes only those below it.
# Usage: check_layering.sh SOURCE_FOLDER RUNTIME_LIBRARY COMPILER_OBJECT...
set -euo pipefail
export LC_ALL=C

cd "$1"
runtime=$2
shift 2
status=0

# Fails the check, under a heading, if there are any findings.
report() {
  if [[ -n $2 ]]; then
    printf '%s:\n%s\n' "$1" "$2"
    status=1
  fi
}

# The lines that include a header whose path starts with the pattern. No match is no error.
includes() {
  grep -rnE "^#\s*include\s*[\"<]($1)" "${@:2}" || [[ $? -eq 1 ]]
}

# Inline functions and templates are weak symbols, which both sides may hold.
defined() { nm --portability "$@" | awk '$2 ~ /^[TDBR]$/ { print $1 }' | sort -u; }
mentioned() { nm --portability "$@" | awk 'NF > 1 { print $1 }' | sort -u; }

shared_symbols() {
  [[ -n $1 && -n $2 ]] || echo "nm found no symbols"
  comm -12 <(echo "$1") <(echo "$2") | c++filt
}

report "the runtime includes the compiler" \
  "$(includes 'compiler/|models/|tools/' runtime schema support)"
report "the compiler includes the runtime" \
  "$(includes 'runtime/|lmc/runtime\.h|tools/' compiler schema support)"
# From the bottom up. builder/ and onnx/ stand beside the upper floors: only onnx/ includes builder/,
# and nothing includes onnx/.
floors=(ir target ops analysis formats autodiff passes kernel backends scan plan driver)
declare -A may_include=([builder]="ir ops analysis formats")
may_include[onnx]="${may_include[builder]} builder passes"
for i in "${!floors[@]}"; do may_include[${floors[i]}]=${floors[*]:0:i}; done
for folder in compiler/*/; do
  floor=$(basename "$folder")
  [[ -v may_include[$floor] ]] || report "a folder has no floor" "$folder"
  allowed="$floor ${may_include[$floor]:-}"
  report "$folder includes a folder that is not below it" \
    "$(includes compiler/ "$folder" | grep -vE "\"compiler/(${allowed// /|})/" || true)"
done

# The same for the libraries in tools/. The programs and the Python package stand on all of them.
libraries=(reference common compiling/{model,plan} check
  training/{tables,session,text,decoding,timing,tasks,checkpoints,trainer} command_line)
below=
for floor in "${libraries[@]}" lmc lmrun python; do
  report "tools/$floor includes a folder that is not below it" \
    "$(includes tools/ "tools/$floor" | grep -vE "\"tools/($floor$below)/" || true)"
  [[ " ${libraries[*]} " != *" $floor "* ]] || below+="|$floor"
done
for folder in tools/{compiling,training}/*/; do
  floor=${folder#tools/}
  [[ " ${libraries[*]} " == *" ${floor%/} "* ]] || report "a folder has no floor" "$folder"
done
report "the models include the runtime or the tools" "$(includes 'runtime/|tools/' models)"

report "the runtime holds or needs symbols of the compiler" \
  "$(shared_symbols "$(defined "$@")" "$(mentioned "$runtime")")"
report "the compiler holds or needs symbols of the runtime" \
  "$(shared_symbols "$(defined "$runtime")" "$(mentioned "$@")")"
exit "$status"

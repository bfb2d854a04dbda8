#!/usr/bin/env bash
# Prints a program's manual page, which is made of its help and that of all its commands.
# usage: manual.sh PROGRAM SECTION SUMMARY
set -euo pipefail

program=$1
name=${program##*/}

# An option's description follows two spaces, or is on the next line.
# shellcheck disable=SC2016
to_roff='
  /^$|^See /      { next }
  /^[A-Z][a-z]+:/ { section = $1; print ".PP\n.B " $1; $1 = ""; if (NF > 1) print substr($0, 2); next }
  section == "Example:" { sub(/^ +/, ""); print ".IP\n" $0; next }
  /^   /          { sub(/^ +/, ""); print "\\&" $0; next }
  /^  /           { split(substr($0, 3), part, /  +/); gsub(/,/, ",\\:", part[1])
                    print ".TP\n\\fB" part[1] "\\fR"; if (part[2] != "") print "\\&" part[2]; next }
                  { print }'

# describe [COMMAND...]
describe() {
  local help command
  help=$("$program" "$@" --help)
  mapfile -t commands < <(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\)  .*/\1/p' <<<"$help")
  if (($# == 0)); then echo .SH DESCRIPTION; else echo ".SS \"$name $*\""; fi
  sed -e 's/\\/\\e/g; s/-/\\-/g; s/`/\\(ga/g' -e "s/'/\\\\(aq/g" <<<"$help" | awk "$to_roff"
  for command in "${commands[@]}"; do (describe "$@" "$command"); done
}

echo ".TH ${name^^} $2 \"\" \"$("$program" --version)\""
printf '.ad l\n.SH NAME\n%s \\- %s\n' "$name" "$3"
describe
printf '.SH SEE ALSO\nThe manual is in /usr/share/doc/flowtier, and begins with README.md.\n'

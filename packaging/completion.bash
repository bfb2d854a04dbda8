# Completes flowtier's and flowtierd's commands and flags from their help, and ports' names.
# shellcheck shell=bash

_flowtier() {
  local current=$2 previous=$3 command=("$1") word help choices
  help=$("$1" --help)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word =~ ^[a-z]+$ && $help == *$'\n'"  $word  "* ]] || continue
    command+=("$word")
    help=$("${command[@]}" --help)
  done
  if [[ $current == -* ]]; then
    choices=$(grep -oP '^  (-\w,)?\K--[\w-]+' <<<"$help"$'\n'"$("$1" --help)" | sort -u)
  elif [[ $previous == --* ]] && word=$(grep -oP -- "^  \Q$previous\E [A-Z]+:\{\K[^}]+" <<<"$help"); then
    choices=${word//,/ }
  elif [[ ${command[*]:1} == @(port set|port del|port show|capture) && $previous == "${command[-1]}" ]]; then
    choices=$("$1" port list --json 2>/dev/null | grep -oP '^ *"name": "\K[\w.-]+(?=")')
  else
    choices=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\)  .*/\1/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _flowtier flowtier flowtierd

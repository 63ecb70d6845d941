# Bash completion for tune and tune-worker. It reads the commands and the flags from --help, so it
# always agrees with the program.

_tunesmith() {
  local program=${COMP_WORDS[0]/#\~/$HOME} current=$2 previous=$3
  local commands command="" word help
  commands=$("$program" --help 2>/dev/null | sed -n '/^Other commands/,$ s/^  \(.\{13\}\).*/\1/p')

  # The command so far: none, "db", or all of one.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $'\n'$commands != *$'\n'"$command$word "* ]] || command+="$word "
  done
  # shellcheck disable=SC2086 # A command may have two words.
  help=$("$program" $command --help 2>/dev/null)

  local value=""
  [[ $previous != -* || ! $help =~ [\ ,]"$previous"(,--[a-z-]+)?\ ([^\ ]+) ]] || value=${BASH_REMATCH[2]}

  local choices=()
  if [[ $value == DIR ]]; then
    choices=(-d)
  elif [[ $value == FILE || $value == DIR/* ]]; then
    choices=(-f)
  elif [[ -n $value ]]; then
    return 0
  elif [[ $current == -* ]]; then
    choices=(-W "$(sed -n 's/^  \(-[a-z],\)\?\(--[a-z-]*\).*/\2/p' <<<"$help")")
  else
    choices=(-W "$(sed -n "s/^$command\([a-z]\+\) .*/\1/p" <<<"$commands" | sort -u)")
    [[ $command == "db " || $help != *Positionals:* ]] || choices+=(-f)
  fi
  mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$current")
}

complete -o filenames -F _tunesmith tune tune-worker

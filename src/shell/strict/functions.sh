# These lines are joined, so each command ends in `;`. They must work in dash and in bash 3.2.
# Passes on the status of line $1, and names the line if it failed.
_spinney_check() {
    set -- "$?" "$1";
    [ "$1" = 0 ] || echo "spinney: a command on line $2 exited with $1" >&2;
    return "$1";
};
# The parts of a pipe are subshells, so they tell of a failure through a file. They may read `$?`.
_spinney_open() {
    set -- "$?";
    _spinney_pipe=$(command -p mktemp "$_spinney_scratch/pipe.XXXXXX") || exit 75;
    return "$1";
};
# 141 is SIGPIPE: the next part has stopped reading.
_spinney_note() {
    set -- "$?";
    [ "$1" = 141 ] || echo "$1" >> "$_spinney_pipe" || kill "$$";
};
# Reads what `head` or `grep -q` left, so that the part before it gets to its own verdict instead
# of dying of the closed pipe. The limit ends a `yes`.
_spinney_drain() {
    set -- "$?";
    command -p head -c 4000000 > /dev/null 2>&1 || :;
    return "$1";
};
_spinney_close() {
    set -- "$?" "$1";
    read -r _spinney_status < "$_spinney_pipe" || _spinney_status=0;
    command -p rm -f "$_spinney_pipe";
    [ "$1" = 0 ] && [ "$_spinney_status" != 0 ] || return "$1";
    echo "spinney: a part of the pipe on line $2 exited with $_spinney_status" >&2;
    return "$_spinney_status";
};
# A plain `wait` succeeds whatever its jobs did. $1 names the variable that lists them.
_spinney_wait() {
    eval "set -- \${$1-}; $1=";
    _spinney_status=0;
    while [ "$#" != 0 ]; do wait "$1" || _spinney_status=$?; shift; done;
    wait;
    return "$_spinney_status";
};

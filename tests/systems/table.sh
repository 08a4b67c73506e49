# shellcheck shell=bash
# Reads systems.txt and left_out.txt.

systems_folder=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# Debian's root folders and kernels. Several source trees may share them.
systems_cache=$(realpath -m "${SYSTEMS_CACHE:-${XDG_CACHE_HOME:-${HOME-}/.cache}/phalloc}")

# rows FILE: its lines, with continuations joined and without comments.
rows() {
    sed -e :a -e '/\\$/{N;s/\\\n//;ba}' -e '/^\(#\|$\)/d' "$systems_folder/$1"
}

system_names() {
    rows systems.txt | cut -d' ' -f1
}

# load_system NAME: fills in the array `system`. Fails if there is no such system.
load_system() {
    local name settings setting
    # The longest come first. With an empty argument a barrier's script runs only its own cases.
    declare -gA system=([tests]='shim,gc/barriers:,persist,gc,libgc,api,cli/heap')
    while read -r name settings; do
        [[ $name == "$1" ]] || continue
        for setting in "name=$name" $settings; do
            system[${setting%%=*}]=${setting#*=}
        done
    done < <(rows systems.txt)
    [[ -n ${system[name]-} ]] || return
    # shellcheck disable=SC2034 # for the scripts
    {
        debian_folder=$systems_cache/debian-${system[debian]-}
        linux_folder=$systems_cache/linux-${system[linux]+${system[linux]#*:}}
    }
}

# Prints one pattern for all that the loaded system leaves out.
left_out() {
    local systems names all=''
    while read -r systems names; do
        [[ ${system[name]} != @($systems) ]] || all+=" $names"
    done < <(rows left_out.txt)
    echo "@($(tr -s ' ' '|' <<<"${all# }"))"
}

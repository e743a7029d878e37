#!/bin/sh
# Removes the containers, their volumes and the networks with the label $1 (key=value).
filter="label=${1:?usage: sweep.sh key=value}"
remove() { # list-command remove-command
	ids=$($1 --quiet --filter "$filter") || return
	[ -z "$ids" ] || $2 $ids >/dev/null
}
# Two sweeps may race for one container, so a failure is tried again.
for _ in 1 2 3 4 5; do
	remove "docker ps --all" "docker rm --force --volumes" &&
		remove "docker network ls" "docker network rm" && exit 0
	sleep 1
done
exit 1

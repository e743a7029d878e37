package job

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// process tells a process from a later one with the same pid.
type process struct {
	pid     int
	started string
}

// kin is a process and its place, as /proc shows them.
type kin struct {
	process
	parent, group int
}

// strays follows the command's descendants that have left its group but not our session.
type strays struct {
	// The descendants last seen. They stay known when the death of a parent hides their descent.
	known map[process]bool
}

// adopter returns our pid if every orphan that comes to us will be the command's, or else 0.
// It must be called before we start a process: any child by then was inherited through exec.
func adopter(session int) int {
	err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	// The first process of a container gets every orphan, and sees all outer sessions as 0.
	if !errors.Is(err, unix.ECHILD) || os.Getpid() == 1 && session == 0 {
		return 0
	}
	return os.Getpid()
}

// find returns the strays of now.
func (s *strays) find(of lineage) (found []process) {
	members := sessionMembers(of.session)
	// Asked after the reading: an adopter that has died may have passed its pid on.
	adopts := of.adopter != 0 && (of.adopter == os.Getpid() || of.adopter == os.Getppid())
	var line []kin
	children := map[int][]kin{}
	for _, k := range members {
		if s.known[k.process] || of.group != 0 && k.group == of.group || adopts && k.parent == of.adopter {
			line = append(line, k)
		} else {
			children[k.parent] = append(children[k.parent], k)
		}
	}
	s.known = map[process]bool{}
	for i := 0; i < len(line); i++ {
		k := line[i]
		s.known[k.process] = true
		line = append(line, children[k.pid]...)
		if k.group != of.group {
			found = append(found, k.process)
		}
	}
	return found
}

func sessionMembers(session int) (members []kin) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil // no /proc, or that of another namespace, whose pids are not ours
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if theirs, err := unix.Getsid(pid); err != nil || theirs != session { // far cheaper than reading stat
			continue
		}
		if k, ok := readKin(pid); ok {
			members = append(members, k)
		}
	}
	return members
}

func readKin(pid int) (k kin, ok bool) {
	const parent, group, started = 1, 2, 19 // counted from after the name, which may hold anything
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started {
		return k, false
	}
	k.process = process{pid, fields[started]}
	_, err := fmt.Sscan(fields[parent]+" "+fields[group], &k.parent, &k.group)
	return k, err == nil
}

// signal takes a handle (a pidfd) first and checks it after, so that a reused pid is never hit.
func (p process) signal(sig syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if now, ok := readKin(p.pid); ok && now.process == p {
		_ = handle.Signal(sig)
	}
	_ = handle.Release()
}

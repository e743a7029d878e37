package job

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// process tells a process from a later one with the same pid. The zero value is no process.
type process struct {
	pid     int
	started uint64 // in clock ticks since boot
}

// identify returns the process that has pid now, if any.
func identify(pid int) process {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return process{} // no /proc, or that of another namespace, whose pids are not ours
	}
	k, _ := readKin(pid)
	return k.process
}

// descendants returns those that ancestor has now, with parents before their children.
func descendants(ancestor process) []kin {
	if ancestor == (process{}) {
		return nil
	}
	children := childrenByParent()
	// This is asked after the reading, as an ancestor that has died may have passed its pid on.
	if identify(ancestor.pid) != ancestor {
		return nil
	}
	line := []kin{{process: ancestor}}
	for i := 0; i < len(line); i++ {
		parent := line[i]
		for _, child := range children[parent.pid] {
			// /proc is not read in one instant. A child that is older than its parent
			// belongs to an earlier process with that pid, and so may be anybody's.
			if child.started >= parent.started {
				line = append(line, child)
			}
		}
		delete(children, parent.pid)
	}
	return line[1:]
}

func childrenByParent() map[int][]kin {
	children := map[int][]kin{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if k, ok := readKin(pid); ok {
			children[k.parent] = append(children[k.parent], k)
		}
	}
	return children
}

func readKin(pid int) (k kin, ok bool) {
	const parent, group, session, started = 1, 2, 3, 19 // counted from after the name, which may hold anything
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started {
		return kin{}, false
	}
	numbers := strings.Join([]string{fields[parent], fields[group], fields[session], fields[started]}, " ")
	if _, err := fmt.Sscan(numbers, &k.parent, &k.group, &k.session, &k.started); err != nil {
		return kin{}, false
	}
	k.pid = pid
	return k, true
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

package job

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// interrupts are the signals that end a wait for the lock. The console gives them
// to a running command itself.
var interrupts = []os.Signal{os.Interrupt, syscall.SIGTERM}

// ShellVariable names the user's shell.
const ShellVariable = "ComSpec"

// Shell returns the command that runs a line of script. shell may be empty.
func Shell(shell, script string) []string {
	return []string{cmp.Or(shell, "cmd.exe"), "/C", script}
}

// ServeIfGuardian does nothing: Windows ends a job object's processes when its owner dies.
func ServeIfGuardian() {}

// group is a job object with the command and its descendants.
type group struct {
	job    windows.Handle
	exited chan exit
}

func newGroup() (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return &group{job: job, exited: make(chan exit, 1)}, err
}

func (g *group) start(cmd *exec.Cmd, _ time.Time, _ chan os.Signal) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	var err error
	if gone := cmd.Process.WithHandle(func(process uintptr) {
		err = windows.AssignProcessToJobObject(g.job, windows.Handle(process))
	}); cmp.Or(gone, err) != nil && cmd.Process.Kill() == nil { // one that has exited needs no guard
		return cmp.Or(gone, err)
	}
	go func() {
		_ = cmd.Wait()
		g.exited <- exit{status: cmd.ProcessState.ExitCode()}
	}()
	return nil
}

func (g *group) attend(os.Signal, func()) {}

// settle spares nothing, as no process can leave the job object.
func (g *group) settle(exit) {}

func (g *group) daemonsLeft() int { return 0 }

func (g *group) killAt(time.Time) {}

func (g *group) terminate() { g.kill() }

func (g *group) kill() { _ = windows.TerminateJobObject(g.job, 1) }

func (g *group) empty() bool {
	var accounts struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		times                                 [4]int64
		pageFaults, total, active, terminated uint32
	}
	err := windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounts)), uint32(unsafe.Sizeof(accounts)), nil)
	return err == nil && accounts.active == 0
}

func (g *group) close() { _ = windows.CloseHandle(g.job) }

package server

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorate/quorate/internal/faults"
)

func TestExplainTellsALastingRefusalFromAPassingFault(t *testing.T) {
	t.Parallel()
	for reply, want := range map[string]faults.Cause{
		"ERR unknown command 'evalsha', with args beginning with: 'a'":   faults.CauseScripts,
		"ERR unsupported command 'EVAL'":                                 faults.CauseScripts,
		"ERR handle request, command 'EVALSHA' is not allowed":           faults.CauseScripts,
		"ERR command eval not support for normal user":                   faults.CauseScripts,
		"ERR bad lua script for redis cluster":                           faults.CauseScripts,
		"ERR Unknown Redis command called from script script: 1a":        faults.CauseScripts,
		"ERR command not allowed":                                        faults.CauseSetup,
		"ERR unknown command 'auth', with args beginning with: 'script'": faults.CauseSetup,

		"OOM command not allowed when used memory > 'maxmemory'. script: 1a":                       faults.CauseMemory,
		"MISCONF Commands that may modify the data set are disabled. script: 1a":                   faults.CausePersistence,
		"BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.":   faults.CauseServerError,
		"ERR Script attempted to access a non local key in a cluster node script: 1a, on @user:1.": faults.CauseServerError,
		"ERR upstream failure": faults.CauseServerError,
	} {
		assert.Equal(t, want, faults.CauseOf(Explain(errors.New(reply))), reply)
	}
}

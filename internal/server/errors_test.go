package server

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExplainTellsALastingRefusalFromAPassingFault(t *testing.T) {
	t.Parallel()
	for reply, want := range map[string]Cause{
		"ERR unknown command 'evalsha', with args beginning with: 'a'":   CauseScripts,
		"ERR unsupported command 'EVAL'":                                 CauseScripts,
		"ERR handle request, command 'EVALSHA' is not allowed":           CauseScripts,
		"ERR command eval not support for normal user":                   CauseScripts,
		"ERR bad lua script for redis cluster":                           CauseScripts,
		"ERR Unknown Redis command called from script script: 1a":        CauseScripts,
		"ERR command not allowed":                                        CauseSetup,
		"ERR unknown command 'auth', with args beginning with: 'script'": CauseSetup,

		"OOM command not allowed when used memory > 'maxmemory'. script: 1a":                       CauseMemory,
		"MISCONF Commands that may modify the data set are disabled. script: 1a":                   CausePersistence,
		"BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.":   CauseServerError,
		"ERR Script attempted to access a non local key in a cluster node script: 1a, on @user:1.": CauseServerError,
		"ERR upstream failure": CauseServerError,
	} {
		assert.Equal(t, want, CauseOf(Explain(errors.New(reply))), reply)
	}
}

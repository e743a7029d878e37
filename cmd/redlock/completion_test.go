package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheCommandOfRunCompletesToFiles(t *testing.T) {
	const files, noFiles = ":0\n", ":4\n"
	for line, want := range map[string]string{
		"run job -- ": files, "run --ttl ": noFiles, "status --masters ": noFiles, "doctor ": noFiles,
	} {
		var out strings.Builder
		root := rootCommand()
		root.SetOut(&out)
		root.SetErr(io.Discard)
		root.SetArgs(strings.Split("__complete "+line, " "))
		require.NoError(t, root.Execute())
		assert.Equal(t, want, out.String(), line)
	}
}

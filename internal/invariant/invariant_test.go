package invariant

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyOurOwnTestsAreChecked(t *testing.T) {
	require.True(t, Checked, "this binary is %q", binaryPath())
	require.True(t, isOwnTest(module+"/dbtest.test"))
	for _, path := range []string{"", module + "/cmd/redlock", module + "-fork/redlock.test", "example.com/shop", "example.com/shop.test"} {
		require.False(t, isOwnTest(path), path)
	}
}

func TestAssertNamesTheRule(t *testing.T) {
	require.NotPanics(t, func() { Assert(true, "a rule") })
	require.PanicsWithValue(t, Broken+"a rule", func() { Assert(false, "a rule") })
}

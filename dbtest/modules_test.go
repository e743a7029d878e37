package dbtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever the library's go.mod names, it raises in each application that imports it.
func TestTheLibraryRequiresNoDatabaseDriver(t *testing.T) {
	t.Parallel()
	goMod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	require.NoError(t, err)
	require.NotRegexp(t, `jackc/|go-sql-driver/|gorm\.io/|(?m)^replace\b`, string(goMod))
}

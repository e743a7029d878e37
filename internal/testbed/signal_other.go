//go:build !unix

package testbed

import (
	"errors"
	"fmt"
	"os"
)

var errNoSignals = fmt.Errorf("pausing a process needs Unix signals: %w", errors.ErrUnsupported)

func freeze(*os.Process) error { return errNoSignals }
func thaw(*os.Process) error   { return errNoSignals }

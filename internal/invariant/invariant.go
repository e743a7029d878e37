// Package invariant lets the client assert what its safety rests on, in Quorate's own tests.
//
// A test sees a second holder only if a rival happens to come at the wrong moment. An assertion
// fails as soon as the client has broken a rule, in whichever test that happens.
//
// A build tag would be forgotten in a plain go test, and testing.Testing is true in a user's
// tests too. So the package goes by the name that the go command gives the binary.
package invariant

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
)

const module = "github.com/quorate/quorate"

// Broken begins the message of every panic of this package.
const Broken = "broken invariant: "

// Checked is set in the test binaries of this repository. Every assertion stands behind it, so
// that other programs do none of the work.
var Checked = isOwnTest(binaryPath())

// Assert panics unless the rule holds. It prints the rule first, since a test's clean-up runs
// before the panic is shown, and may wait for ever for a mutex that the caller holds.
func Assert(holds bool, rule string) {
	if !holds {
		fmt.Fprintln(os.Stderr, Broken+rule)
		panic(Broken + rule)
	}
}

func binaryPath() string {
	info, known := debug.ReadBuildInfo()
	if !known {
		return ""
	}
	return info.Path
}

func isOwnTest(path string) bool {
	pkg, isTest := strings.CutSuffix(path, ".test")
	return isTest && strings.HasPrefix(pkg+"/", module+"/")
}

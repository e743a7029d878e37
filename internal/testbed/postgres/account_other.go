//go:build !unix

package postgres

import "os/exec"

// account is whom the server runs as, which here is always the caller.
type account struct{}

func serverAccount() (account, error) { return account{}, nil }
func (account) own(string) error      { return nil }
func (account) run(*exec.Cmd)         {}

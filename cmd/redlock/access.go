package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorate/quorate/redlock"
)

// largestFile is far above any bundle of CAs, and stops the reading of a device.
const largestFile = 16 << 20

// access is the files that get a client let in.
type access struct {
	caCert, cert, key, password, sentinelPassword fileSetting
}

func (a *access) declare(flags *pflag.FlagSet) {
	a.caCert.declare(flags, "cacert", "REDLOCK_CACERT", "PEM `file` of the CAs to trust, in place of the system's")
	a.cert.declare(flags, "cert", "REDLOCK_CERT", "PEM `file` of the client's certificate")
	a.key.declare(flags, "key", "REDLOCK_KEY", "PEM `file` of that certificate's private key")
	a.password.declare(flags, "password-file", "REDLOCK_PASSWORD_FILE", "`file` with the password of masters whose URL has none")
	a.sentinelPassword.declare(flags, "sentinel-password-file", "REDLOCK_SENTINEL_PASSWORD_FILE", "`file` with the Sentinels' own password")
}

// options reads the files.
func (a *access) options() ([]redlock.Option, error) {
	password, passwordErr := a.password.readPassword()
	sentinelPassword, sentinelErr := a.sentinelPassword.readPassword()
	roots, rootsErr := a.readRoots()
	own, ownErr := a.readCertificates()
	opts := []redlock.Option{redlock.WithPassword(password), redlock.WithSentinelPassword(sentinelPassword)}
	if roots != nil || own != nil {
		opts = append(opts, redlock.WithTLS(&tls.Config{RootCAs: roots, Certificates: own}))
	}
	return opts, cmp.Or(passwordErr, sentinelErr, rootsErr, ownErr)
}

// explainQuotes names the likely cause if a master refuses a password that its file has in quotes.
// They are not removed, because a password may really have them, and then it works as it is.
func (a *access) explainQuotes(ctx context.Context, client *redlock.Client) {
	for _, file := range []*fileSetting{&a.password, &a.sentinelPassword} {
		if file.quoted && isAccessRefused(ctx, client) {
			say("%s: the file has the password in quotes, and they count as part of it", file.name())
		}
	}
}

func isAccessRefused(ctx context.Context, client *redlock.Client) bool {
	status, _ := client.Status(ctx) // without an answer there is nothing to explain
	return slices.ContainsFunc(status.Masters, func(m redlock.MasterStatus) bool { return m.Cause == redlock.CauseAccess })
}

func (a *access) readRoots() (*x509.CertPool, error) {
	if !a.caCert.given() {
		return nil, nil
	}
	text, err := a.caCert.readPEM()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s: the file has no certificate in PEM form", a.caCert.name())
	}
	return roots, nil
}

func (a *access) readCertificates() ([]tls.Certificate, error) {
	switch {
	case !a.cert.given() && !a.key.given():
		return nil, nil
	case !a.cert.given() || !a.key.given():
		return nil, fmt.Errorf("%s and %s go together; they may name the same file", a.cert.name(), a.key.name())
	}
	cert, certErr := a.cert.readPEM()
	key, keyErr := a.key.readPEM()
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a certificate and its key, in PEM form and with no passphrase: %w", a.cert.name(), a.key.name(), err)
	}
	return []tls.Certificate{pair}, nil
}

// fileSetting is a flag that names a file, and its variable.
type fileSetting struct {
	flag     *pflag.Flag
	variable string
	quoted   bool // the file has been read as a password, and that is in quotes
}

func (f *fileSetting) declare(flags *pflag.FlagSet, name, variable, usage string) {
	flags.String(name, "", usage+" ($"+variable+")")
	_ = cobra.MarkFlagFilename(flags, name) // fails only for an unknown flag
	f.flag, f.variable = flags.Lookup(name), variable
}

func (f *fileSetting) path() string {
	if f.flag.Changed {
		return f.flag.Value.String()
	}
	return variable(f.variable)
}

// given counts an empty flag: `--cacert "$UNSET"` must not do without the certificate.
func (f *fileSetting) given() bool { return f.flag.Changed || f.path() != "" }

// name returns the flag or the variable, whichever the user wrote.
func (f *fileSetting) name() string {
	if f.given() && !f.flag.Changed {
		return f.variable
	}
	return "--" + f.flag.Name
}

// read returns the file's text, in UTF-8 if it was saved as UTF-16. It leaves the path out
// of its errors, as the secret itself may stand in its place.
func (f *fileSetting) read() (string, error) {
	saved, err := readBounded(f.path())
	if ofPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = ofPath.Err
	}
	if err != nil {
		return "", fmt.Errorf("%s must name a file that can be read: %w", f.name(), err)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(saved))
	if err != nil {
		return "", fmt.Errorf("%s must name a file of text: %w", f.name(), err)
	}
	return text, nil
}

// readPEM trims every line. Go silently skips a block that does not begin its line, as when it
// is indented, or when a bundle was joined from files that each begin with a byte-order mark.
func (f *fileSetting) readPEM() ([]byte, error) {
	text, err := f.read()
	if err != nil {
		return nil, err
	}
	lines := strings.FieldsFunc(unwrap(text), func(r rune) bool { return r == '\r' || r == '\n' })
	for i, line := range lines {
		lines[i] = trim(line)
	}
	return []byte(strings.Join(lines, "\n")), nil
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, largestFile))
	if len(text) == largestFile {
		return nil, errors.New("it is too large")
	}
	return text, err
}

// readPassword returns "" if no file is given.
func (f *fileSetting) readPassword() (string, error) {
	if !f.given() {
		return "", nil
	}
	text, err := f.read()
	if err != nil {
		return "", err
	}
	password := trim(text)
	f.quoted = unwrap(password) != password
	switch {
	case password == "":
		return "", fmt.Errorf("%s: the file is empty", f.name())
	case strings.ContainsAny(password, "\r\n\x00"):
		return "", fmt.Errorf("%s: the file must have the password alone, as one line of UTF-8, or of UTF-16 with a byte-order mark", f.name())
	}
	return password, nil
}

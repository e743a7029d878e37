package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

func (a *access) readRoots() (*x509.CertPool, error) {
	if !a.caCert.given() {
		return nil, nil
	}
	text, err := a.caCert.read()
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
	cert, certErr := a.cert.read()
	key, keyErr := a.key.read()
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
}

func (f *fileSetting) declare(flags *pflag.FlagSet, name, variable, usage string) {
	flags.String(name, "", usage+" ($"+variable+")")
	_ = cobra.MarkFlagFilename(flags, name) // fails only for an unknown flag
	f.flag, f.variable = flags.Lookup(name), variable
}

func (f *fileSetting) path() string {
	if f.flag.Changed {
		return strings.TrimSpace(f.flag.Value.String())
	}
	return strings.TrimSpace(os.Getenv(f.variable))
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

// read leaves the path out of its errors, as the secret itself may stand in its place.
func (f *fileSetting) read() ([]byte, error) {
	text, err := readBounded(f.path())
	if ofPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = ofPath.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s must name a file that can be read: %w", f.name(), err)
	}
	return text, nil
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
	const byteOrderMark = "\ufeff" // which editors on Windows put first
	password := strings.TrimSpace(strings.TrimPrefix(string(text), byteOrderMark))
	switch {
	case password == "":
		return "", fmt.Errorf("%s: the file is empty", f.name())
	case strings.ContainsAny(password, "\r\n\x00"):
		return "", fmt.Errorf("%s: the file must have the password alone, as one line of UTF-8", f.name())
	}
	return password, nil
}

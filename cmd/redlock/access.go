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

const sniVar = "REDLOCK_SNI"

// access is what gets a client let in.
type access struct {
	caCert, cert, key          fileSetting
	password, sentinelPassword passwordFile
	sni                        hostName
}

func (a *access) declare(flags *pflag.FlagSet) {
	a.caCert.declare(flags, "cacert", "REDLOCK_CACERT", "PEM `file` of the CAs to trust, in place of the system's")
	a.cert.declare(flags, "cert", "REDLOCK_CERT", "PEM `file` of the client's certificate")
	a.key.declare(flags, "key", "REDLOCK_KEY", "PEM `file` of that certificate's private key")
	flags.Var(&a.sni, "sni", "the `host` that the servers' certificates name, if it is not the one in the URL ($"+sniVar+")")
	a.password.declare(flags, "password-file", "REDLOCK_PASSWORD_FILE", "`file` with the password of masters whose URL has none")
	a.sentinelPassword.declare(flags, "sentinel-password-file", "REDLOCK_SENTINEL_PASSWORD_FILE", "`file` with the Sentinels' own password")
}

// options reads the files, and has new connections read those with secrets again.
func (a *access) options() ([]redlock.Option, error) {
	passwordErr, sentinelErr := a.password.open(), a.sentinelPassword.open()
	config, tlsErr := a.tlsConfig()
	opts := []redlock.Option{redlock.WithPasswordFunc(a.password.current), redlock.WithSentinelPasswordFunc(a.sentinelPassword.current)}
	if config != nil {
		opts = append(opts, redlock.WithTLS(config))
	}
	return opts, cmp.Or(passwordErr, sentinelErr, tlsErr)
}

// tlsConfig returns nil if no setting of TLS is given.
func (a *access) tlsConfig() (*tls.Config, error) {
	if err := readVariable(sniVar, &a.sni, a.sni.given); err != nil {
		return nil, err
	}
	hasOwn := a.cert.given() || a.key.given()
	if !a.caCert.given() && !hasOwn && !a.sni.given {
		return nil, nil
	}
	roots, rootsErr := a.readRoots()
	config := &tls.Config{RootCAs: roots, ServerName: a.sni.name}
	if err := cmp.Or(a.sni.check(), rootsErr); err != nil || !hasOwn {
		return config, err
	}
	own, err := following(a.readCertificate, &a.cert, &a.key)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own(), nil }
	return config, err
}

// explainQuotes names the likely cause if a master refuses a password that its file has in quotes.
// They are not removed, because a password may really have them, and then it works as it is.
func (a *access) explainQuotes(ctx context.Context, client *redlock.Client) {
	for _, file := range []*passwordFile{&a.password, &a.sentinelPassword} {
		if file.isQuoted() && isAccessRefused(ctx, client) {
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

func (a *access) readCertificate() (*tls.Certificate, error) {
	if !a.cert.given() || !a.key.given() {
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
	return &pair, nil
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

// passwordFile is a fileSetting whose file has a password.
type passwordFile struct {
	fileSetting
	current func() string // nil unless a file is given, and has been opened
}

func (f *passwordFile) open() (err error) {
	if f.given() {
		f.current, err = following(f.readPassword, &f.fileSetting)
	}
	return err
}

func (f *passwordFile) isQuoted() bool {
	if f.current == nil {
		return false
	}
	password := f.current()
	return unwrap(password) != password
}

func (f *passwordFile) readPassword() (string, error) {
	text, err := f.read()
	if err != nil {
		return "", err
	}
	password := trim(text)
	switch {
	case password == "":
		return "", fmt.Errorf("%s: the file is empty", f.name())
	case strings.ContainsAny(password, "\r\n\x00"):
		return "", fmt.Errorf("%s: the file must have the password alone, as one line of UTF-8, or of UTF-16 with a byte-order mark", f.name())
	}
	return password, nil
}

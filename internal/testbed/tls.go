package testbed

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
)

// TLSAddr is where a server started WithTLS or WithMutualTLS speaks TLS, and otherwise "".
func (p *Process) TLSAddr() string {
	if len(p.ports) < 2 {
		return ""
	}
	return p.ports[1].Addr()
}

// TLSConfig trusts the certificate of a server started WithTLS.
func (p *Process) TLSConfig() *tls.Config { return p.tlsConfig.Clone() }

// CertFile holds that certificate as PEM, as SSL_CERT_FILE wants it.
func (p *Process) CertFile() string { return p.path("cert.pem") }

func (p *Process) prepareTLS() error {
	port, err := p.reservePort()
	if err != nil {
		return err
	}
	cert, key, err := sign(certificateFor(loopback, "localhost"), nil)
	if err != nil {
		return err
	}
	p.tlsConfig = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: loopback}
	p.tlsConfig.RootCAs.AppendCertsFromPEM(cert)
	keyFile := p.path("key.pem")
	p.args = append(p.args, "--tls-port", port.String(), "--tls-auth-clients", "no",
		"--tls-cert-file", p.CertFile(), "--tls-key-file", keyFile)
	return errors.Join(os.WriteFile(p.CertFile(), cert, 0o600), os.WriteFile(keyFile, key, 0o600))
}

func (p *Process) prepareMutualTLS(ca *CA, hosts []string) error {
	port, err := p.reservePort()
	if err != nil {
		return err
	}
	pair, err := ca.Issue(hosts...)
	p.args = append(p.args, "--tls-port", port.String(), "--tls-auth-clients", "yes", "--tls-replication", "yes",
		"--tls-ca-cert-file", ca.CertFile, "--tls-cert-file", pair.CertFile, "--tls-key-file", pair.KeyFile)
	return err
}

// Present has a server show another certificate to new connections, until it restarts.
func (p *Process) Present(ctx context.Context, pair KeyPair) error {
	return p.admin.Do(ctx, "CONFIG", "SET", "tls-cert-file", pair.CertFile, "tls-key-file", pair.KeyFile).Err()
}

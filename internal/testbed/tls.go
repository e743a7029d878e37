package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"
)

// TLSAddr is where a server started WithTLS speaks TLS, and otherwise "".
func (p *Process) TLSAddr() string {
	if p.tlsConfig == nil {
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
	cert, key, err := selfSign()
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

func selfSign() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "quorate testbed"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		DNSNames:    []string{"localhost"},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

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
	"path/filepath"
	"time"
)

// A KeyPair is a certificate and its key, as PEM files.
type KeyPair struct{ CertFile, KeyFile string }

// A CA is a private certificate authority. It is safe for concurrent use.
type CA struct {
	KeyPair
	dir    string
	signer tls.Certificate
}

// NewCA makes one that keeps its files in dir, which the caller removes.
func NewCA(dir string) (*CA, error) {
	ca, template := &CA{dir: dir}, certificateFor()
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	var err error
	ca.KeyPair, err = ca.write(template, nil)
	if err != nil {
		return nil, err
	}
	ca.signer, err = tls.LoadX509KeyPair(ca.CertFile, ca.KeyFile)
	return ca, err
}

// Issue makes a certificate for a server at those hosts, or for a client.
func (ca *CA) Issue(hosts ...string) (KeyPair, error) {
	return ca.write(certificateFor(hosts...), &ca.signer)
}

// IssueExpired is Issue for a certificate that ran out a minute ago.
func (ca *CA) IssueExpired(hosts ...string) (KeyPair, error) {
	template := certificateFor(hosts...)
	template.NotAfter = time.Now().Add(-time.Minute)
	return ca.write(template, &ca.signer)
}

// ClientConfig trusts the CA, and has a new certificate of it.
func (ca *CA) ClientConfig() (*tls.Config, error) {
	pair, err := ca.Issue()
	if err != nil {
		return nil, err
	}
	own, err := tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{own}}
	config.RootCAs.AddCert(ca.signer.Leaf)
	return config, err
}

func (ca *CA) write(template *x509.Certificate, signer *tls.Certificate) (KeyPair, error) {
	cert, key, err := sign(template, signer)
	if err != nil {
		return KeyPair{}, err
	}
	base := filepath.Join(ca.dir, rand.Text())
	pair := KeyPair{base + ".crt", base + ".key"}
	return pair, errors.Join(os.WriteFile(pair.CertFile, cert, 0o600), os.WriteFile(pair.KeyFile, key, 0o600))
}

func certificateFor(hosts ...string) *x509.Certificate {
	template := &x509.Certificate{
		// OpenSSL takes a certificate that has its issuer's name for a self-signed one.
		Subject:   pkix.Name{CommonName: "quorate testbed " + rand.Text()},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// sign makes a key and its certificate. With no signer, that is self-signed.
func sign(template *x509.Certificate, signer *tls.Certificate) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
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

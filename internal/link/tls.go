package link

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"net"
	"time"
)

const (
	errWrongKey refusal = "wrong mesh key: the two ends were not started with the same --key-file"
	errNotTLS   refusal = "the peer does not speak TLS: the mesh port is for sidecars only, and has no plaintext mode"
)

// tlsConfig serves both ends of a link. Every sidecar derives the same Ed25519 key from the mesh key, and accepts a
// peer only if it proves in the handshake that it holds that key too. Names and dates in the certificate play no
// part, so neither load balancers nor wrong clocks can break a link.
func tlsConfig(key Key) (*tls.Config, error) {
	if key.secret == nil {
		return nil, errors.New("no mesh key")
	}
	seed, err := hkdf.Key(sha256.New, []byte(*key.secret), nil, "outrigger mesh tls", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive TLS key: %w", err)
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "outrigger mesh"},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("make TLS certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection pins the key instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true, // full records: fewer bytes and system calls for each batch
	}, nil
}

// explainTLS turns the handshake failures that an operator can mend into refusals.
func explainTLS(err error) error {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errNotTLS
	}
	// The peer's VerifyConnection failed first. crypto/tls exports no type for the alert that says so.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && op.Err.Error() == "tls: bad certificate" {
		return errWrongKey
	}
	return err
}

package proxy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// A certificate is for loopback, and is its own CA.
type certificate struct {
	file, keyFile string
	pair          tls.Certificate
}

func newCertificate(t *testing.T) certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "test"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	c := certificate{
		file:    writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		keyFile: writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	c.pair, err = tls.LoadX509KeyPair(c.file, c.keyFile)
	require.NoError(t, err)
	return c
}

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func dialTLS(t *testing.T, addr string, server certificate, own ...tls.Certificate) *conn {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AddCert(server.pair.Leaf)
	c, err := tls.Dial("tcp", addr, &tls.Config{RootCAs: roots, Certificates: own})
	require.NoError(t, err)
	return wrap(t, c)
}

func TestTLSOnBothSides(t *testing.T) {
	t.Parallel()
	front, client, back := newCertificate(t), newCertificate(t), newCertificate(t)
	_, east, west := pair(t, testbed.MeshOptions{
		Store: testbed.StoreOptions{Args: []string{"--tls-cert-file", back.file, "--tls-key-file", back.keyFile, "--tls-ca-cert-file", client.file}},
		Flags: []string{
			"--tls-cert", front.file, "--tls-key", front.keyFile, "--tls-client-ca", client.file,
			"--store-ca", back.file, "--store-cert", client.file, "--store-key", client.keyFile,
		},
		Prepare: func(site *testbed.Site) error {
			port, err := testbed.ReservePort()
			if err != nil {
				return err
			}
			t.Cleanup(port.Close)
			site.StoreURL = "rediss://" + port.Addr()
			return site.Store.Client.ConfigSet(t.Context(), "tls-port", strconv.Itoa(port.Number)).Err()
		},
	})
	for _, stranger := range []*conn{
		dial(t, east.Sidecar.Addr), dialTLS(t, east.Sidecar.Addr, front), dialTLS(t, east.Sidecar.Addr, front, newCertificate(t).pair),
	} {
		_, err := stranger.try("SET stranger v")
		require.Error(t, err)
	}

	c, far := dialTLS(t, east.Sidecar.Addr, front, client.pair), dialTLS(t, west.Sidecar.Addr, front, client.pair)
	value := strings.Repeat("0123456789", 300_000)
	c.write(array("SET", "big", value))
	require.Equal(t, "+OK\r\n", c.read())
	gone := dialTLS(t, west.Sidecar.Addr, front, client.pair)
	gone.send("BLPOP k 0")
	far.awaitBlocked(1)
	require.NoError(t, gone.Close())
	far.awaitBlocked(0)
	far.send("BLPOP k 0 ; EXISTS stranger ; GET big")
	c.send("RPUSH k x")
	c.closeWrite()
	require.Equal(t, ":1\r\n", c.rest())
	require.Equal(t, array("k", "x")+":0\r\n"+bulk(value), far.read()+far.read()+far.read())
	require.NoError(t, west.Sidecar.Terminate(testbedtest.Context(t)))
	require.Empty(t, far.rest())
}

func TestUnixSocketAndPasswordFile(t *testing.T) {
	t.Parallel()
	const password = "p@ss/w:rd#"
	_, east, west := pair(t, testbed.MeshOptions{
		Store: testbed.StoreOptions{Password: password, Args: []string{"--unixsocket", "s"}},
		Flags: []string{"--store-password-file", writeFile(t, []byte(password+"\n"))},
		Prepare: func(site *testbed.Site) error {
			site.StoreURL = "unix://" + filepath.Join(filepath.Dir(site.Store.LogPath), "s")
			return nil
		},
	})
	c := dial(t, east.Sidecar.Addr)
	require.Contains(t, c.do("INCR n"), "-NOAUTH")
	c.expect("AUTH "+password+" ; INCR n ; OUTRIGGER WAIT 1 0", "+OK\r\n:1\r\n:1\r\n")
	require.Equal(t, "1", testbedtest.Dump(t, west.Store).Get("n").Text)
	require.NotContains(t, east.Sidecar.Log(), password)
}

func TestKilledTLSClientThatDoesNotReadIsLetGo(t *testing.T) {
	t.Parallel()
	front := newCertificate(t)
	site := single(t, testbed.MeshOptions{Flags: []string{"--tls-cert", front.file, "--tls-key", front.keyFile}})
	admin, c := dialTLS(t, site.Sidecar.Addr, front), dialTLS(t, site.Sidecar.Addr, front)
	id := c.text("CLIENT ID")
	c.send("SETRANGE v 30000000 x ; GET v")
	require.Equal(t, ":30000001\r\n", c.read())
	_, err := c.Read(make([]byte, 1))
	require.NoError(t, err)
	// Many small replies to another client give the large one time to fill every buffer.
	for range 500 {
		admin.ok("PING")
	}
	admin.expect("CLIENT KILL ID "+id, ":1\r\n")
	testbedtest.Eventually(t, func() error {
		if c.tryWrite([]byte("\n")) == nil {
			return errors.New("the sidecar still holds the connection")
		}
		return nil
	})
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/internal/admin"
	"github.com/outrigger/outrigger/internal/node"
)

type runCommand struct {
	Site  string   `required:"" placeholder:"NAME" help:"This sidecar's site."`
	Sites []string `required:"" placeholder:"NAME" help:"Every site of the mesh, this one included. The same everywhere."`
	Data  string   `required:"" placeholder:"DIR" help:"Directory for the logs."`

	Store             string `default:"redis://127.0.0.1:6379" help:"The store: a redis://, rediss:// or unix:// URL."`
	StorePasswordFile string `placeholder:"FILE" help:"File that holds the store's password, to keep it out of the URL."`
	Listen            string `default:"127.0.0.1:6380" help:"Where clients connect."`
	Admin             string `default:"${admin}" help:"Where health checks and status are served. Loopback only."`

	StoreCA   string `name:"store-ca" placeholder:"FILE" help:"CA certificates for a rediss:// store. Default: the system's."`
	StoreCert string `placeholder:"FILE" help:"Certificate to show a rediss:// store."`
	StoreKey  string `placeholder:"FILE" help:"Key of --store-cert."`

	TLSCert     string `name:"tls-cert" placeholder:"FILE" help:"Certificate that makes --listen a TLS port."`
	TLSKey      string `name:"tls-key" placeholder:"FILE" help:"Key of --tls-cert."`
	TLSClientCA string `name:"tls-client-ca" placeholder:"FILE" help:"Admit only clients with a certificate from these CAs."`

	Mesh      string   `default:"127.0.0.1:7946" help:"Where other sidecars connect."`
	Advertise string   `placeholder:"HOST:PORT" help:"Where other sidecars should dial this one. Default: --mesh."`
	Join      []string `placeholder:"HOST:PORT" help:"Mesh addresses of other sidecars. One that answers is enough."`
	Via       []string `placeholder:"SITE=HOST:PORT" help:"Dial a site only at this address, whatever it advertises. Repeatable."`
	KeyFile   string   `default:"mesh.key" help:"File that holds the output of keygen."`

	MaxLogSize      string `default:"10GiB" help:"Most disk space for the logs."`
	Sync            string `default:"second" enum:"second,always" help:"When the log is synced to disk: each second, or always before a reply."`
	AllowMassDelete bool   `help:"Allow FLUSHALL, FLUSHDB and SWAPDB, and replicate them."`

	LogLevel  string `default:"info" enum:"debug,info,warn,error" help:"Least severe messages to print: ${enum}."`
	LogFormat string `default:"json" enum:"json,console" help:"Format of the messages: ${enum}."`
}

func (c *runCommand) Run(ctx context.Context, p *Program) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	if config.Logger, err = c.logger(p.Stderr); err != nil {
		return err
	}
	config.Version = p.Version
	if c.Advertise == "" && isWildcard(c.Mesh) {
		config.Logger.Warn().Str("mesh", c.Mesh).Msg("--advertise is not set, so other machines can dial this sidecar only through their --join or --via")
	}
	return p.RunNode(ctx, config)
}

// config checks every flag, and reports all the mistakes at once.
func (c *runCommand) config() (node.Config, error) {
	sites, join := trimmed(c.Sites), trimmed(c.Join)
	via, viaErr := parseVia(trimmed(c.Via), c.Site, sites)
	maxLogSize, sizeErr := parseLogSize(c.MaxLogSize)
	mistakes := []error{
		checkSites(c.Site, sites), checkStore(c.Store), viaErr, sizeErr,
		badFlag("listen", c.Listen, checkBindAddress(c.Listen)),
		badFlag("mesh", c.Mesh, checkBindAddress(c.Mesh)),
		badFlag("admin", c.Admin, cmp.Or(checkBindAddress(c.Admin), admin.CheckAddress(c.Admin))),
	}
	if c.Data == "" {
		mistakes = append(mistakes, badFlag("data", c.Data, errors.New("want a directory")))
	}
	if c.Advertise != "" {
		mistakes = append(mistakes, badFlag("advertise", c.Advertise, checkDialAddress(c.Advertise)))
	}
	for _, seed := range join {
		mistakes = append(mistakes, badFlag("join", seed, checkDialAddress(seed)))
	}
	return node.Config{
		Site: c.Site, Sites: sites,
		Store: c.Store, StorePasswordFile: c.StorePasswordFile,
		StoreTLS:  node.TLSFiles{Cert: c.StoreCert, Key: c.StoreKey, CA: c.StoreCA},
		ListenTLS: node.TLSFiles{Cert: c.TLSCert, Key: c.TLSKey, CA: c.TLSClientCA},
		Listen:    c.Listen, Admin: c.Admin,
		Mesh: c.Mesh, Advertise: c.Advertise, Join: join, Via: via, KeyFile: c.KeyFile,
		Data: c.Data, MaxLogSize: maxLogSize, SyncAlways: c.Sync == "always",
		AllowMassDelete: c.AllowMassDelete,
	}, errors.Join(mistakes...)
}

func (c *runCommand) logger(out io.Writer) (zerolog.Logger, error) {
	level, err := zerolog.ParseLevel(c.LogLevel)
	if c.LogFormat == "console" {
		out = zerolog.ConsoleWriter{Out: out, NoColor: true, TimeFormat: "15:04:05.000"}
	}
	zerolog.TimeFieldFormat = time.RFC3339Nano
	return zerolog.New(zerolog.SyncWriter(out)).Level(level).With().Timestamp().Str("site", c.Site).Logger(), err
}

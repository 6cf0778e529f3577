package control

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/jwks"
)

const (
	defaultKeyRefresh = 20 * time.Minute
	// After a failure, the wait starts at firstRetry and doubles up to lastRetry.
	firstRetry, lastRetry = time.Second, time.Minute
	// maxKeyAge, as in Istio, is how long keys stay in use while they cannot be fetched again.
	maxKeyAge = 7 * 24 * time.Hour
	// keyWait is how long a mesh that is starting waits for keys.
	keyWait = 5 * time.Second
)

// localAddress is the part of a socket's error that differs at each attempt, and would make every
// failure a new finding. A resolver's errors have it only as text.
var localAddress = regexp.MustCompile(`\S+:\d+->`)

// keyring fetches issuers' keys in the background. It is safe for concurrent use.
type keyring struct {
	network Network
	refresh time.Duration
	// changed is called, with no lock held, when there is news.
	changed func()
	log     *slog.Logger

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	watches map[compile.KeySource]*keyWatch
	news    map[compile.KeySource]compile.Keys
}

// keyWatch follows one source.
type keyWatch struct {
	terms compile.KeyTerms
	keys  compile.Keys
	// fetched is when the issuer last gave those keys.
	fetched time.Time
	// warned is when the log last said that they are kept past a failure.
	warned time.Time
	stop   context.CancelFunc
	// tried is closed once the first attempt has ended.
	tried chan struct{}
}

func newKeyring(network Network, refresh time.Duration, changed func(), log *slog.Logger) *keyring {
	k := &keyring{
		network: network, refresh: refresh, changed: changed, log: log,
		watches: map[compile.KeySource]*keyWatch{}, news: map[compile.KeySource]compile.Keys{},
	}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	return k
}

// follow has just the given sources fetched from now on. It never waits for one.
func (k *keyring) follow(sources map[compile.KeySource]compile.KeyTerms) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for source, watch := range k.watches {
		if _, wanted := sources[source]; !wanted {
			watch.stop()
			delete(k.watches, source)
			k.news[source] = compile.Keys{}
		}
	}
	for source, terms := range sources {
		old := k.watches[source]
		if old != nil && old.terms == terms || k.ctx.Err() != nil {
			continue
		}
		ctx, stop := context.WithCancel(k.ctx)
		watch := &keyWatch{terms: terms, stop: stop, tried: make(chan struct{})}
		if k.watches[source] = watch; old != nil {
			old.stop()
			watch.keys, watch.fetched = old.keys, old.fetched
		}
		k.running.Go(func() { k.watch(ctx, source, watch) })
	}
}

func (k *keyring) watch(ctx context.Context, source compile.KeySource, watch *keyWatch) {
	tried := sync.OnceFunc(func() { close(watch.tried) })
	defer tried()
	for retry := firstRetry; ctx.Err() == nil; {
		set, err := fetchKeys(ctx, k.network, source, watch.terms)
		isNews := k.record(source, watch, set, err)
		if tried(); isNews {
			k.changed()
		}
		wait := k.refresh
		if err == nil {
			retry = firstRetry
		} else {
			wait, retry = min(wait, retry), min(2*retry, lastRetry)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// record takes the result of an attempt. Keys that were fetched outlast a failure, but not the issuer's
// word that it has none.
func (k *keyring) record(source compile.KeySource, watch *keyWatch, set string, err error) (isNews bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys := compile.Keys{Set: set}
	if err == nil {
		watch.fetched = time.Now()
	} else {
		keys.Problem = localAddress.ReplaceAllString(err.Error(), "")
	}
	outlasts := err != nil && watch.keys.Set != "" && !errors.Is(err, jwks.ErrNoKeys) && time.Since(watch.fetched) < maxKeyAge
	if k.watches[source] != watch || k.ctx.Err() != nil || keys == watch.keys {
		return false
	}
	if outlasts {
		if time.Since(watch.warned) >= k.refresh {
			watch.warned = time.Now()
			k.log.Warn("cannot fetch an issuer's keys; the last ones stay in use", "url", source.URL, "until", watch.fetched.Add(maxKeyAge), "error", keys.Problem)
		}
		return false
	}
	watch.keys, k.news[source] = keys, keys
	return true
}

// deliver gives the compiler what has changed since the last call.
func (k *keyring) deliver(compiler *compile.Compiler) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for source, keys := range k.news {
		compiler.SetKeys(source, keys)
	}
	clear(k.news)
}

// await waits, for keyWait at most, until every source has been tried once.
func (k *keyring) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, keyWait)
	defer cancel()
	var pending []chan struct{}
	k.mu.Lock()
	for _, watch := range k.watches {
		pending = append(pending, watch.tried)
	}
	k.mu.Unlock()
	for _, tried := range pending {
		select {
		case <-tried:
		case <-ctx.Done():
		}
	}
}

func (k *keyring) close() {
	k.mu.Lock()
	k.cancel()
	k.mu.Unlock()
	k.running.Wait()
}

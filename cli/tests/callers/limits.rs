//! Rate limits, and each caller's share of a backend.

use futures::future::join_all;
use serde_json::json;
use toolquay_testkit::{Redis, Reply, eventually};

use crate::stage::{JWT, Stage, tool_error};

/// With Redis, three gateways; without, one.
async fn stage(limits: &str, redis_url: Option<&str>) -> Stage {
    let mut stage = Stage::new().await;
    stage.environment.extend(redis_url.map(|url| ("AXMP_MCP_REDIS_URL", url.to_owned())));
    stage.profile(&format!("auth: {{{JWT}}}, rateLimits: [{limits}]"), "", &[]);
    stage.serve(if redis_url.is_some() { 3 } else { 1 }).await;
    stage
}

fn passed(reply: &Reply) -> bool {
    reply.json["result"]["isError"] == false || !tool_error(reply).contains("rate limit")
}

/// How many of `count` parallel calls by `user` get through.
async fn burst(stage: &Stage, user: &str, tool: &str, count: usize) -> usize {
    let token = stage.provider.jwt(json!({"sub": user}));
    let arguments = if tool == "whoami" { json!({}) } else { json!({"id": "1"}) };
    let replies = join_all((0..count).map(|_| stage.call(&token, tool, arguments.clone()))).await;
    replies.iter().filter(|reply| passed(reply)).count()
}

async fn limits_add_up(redis_url: Option<&str>) {
    let limits =
        "{per: User, calls: 5, window: 1h}, {per: Profile, tags: [tickets], calls: 3, window: 1h}";
    let stage = stage(limits, redis_url).await;
    assert_eq!(burst(&stage, "ada", "read_ticket", 2).await, 2);
    assert_eq!(burst(&stage, "bob", "delete_ticket", 9).await, 1);
    assert_eq!(burst(&stage, "bob", "whoami", 9).await, 4, "a refused call uses up nothing");
    assert_eq!(burst(&stage, "ada", "whoami", 9).await, 3);
    let refusal = stage.agent.call(&stage.provider.jwt(json!({"sub": "ada"}))).await;
    let expected = "whoami was not called: the rate limit is 5 in 1h for each user. Try again in 3";
    assert!(tool_error(&refusal).starts_with(expected), "{refusal:?}");

    let stage = self::stage("{per: User, calls: 2, window: 2s}", redis_url).await;
    assert_eq!(burst(&stage, "ada", "whoami", 3).await, 2);
    eventually("the window has moved on", async || burst(&stage, "ada", "whoami", 1).await == 1)
        .await;
}

#[tokio::test]
async fn invalid_arguments_use_up_nothing() {
    let stage = stage("{per: Profile, calls: 1, window: 1h}", None).await;
    let reply = stage.call(&stage.provider.jwt(json!({})), "status", json!({"code": "x"})).await;
    assert!(tool_error(&reply).contains("code"), "{reply:?}");
    assert_eq!(burst(&stage, "ada", "whoami", 2).await, 1);
}

#[tokio::test]
async fn a_user_who_fills_a_backend_keeps_out_nobody_and_spends_no_rate_limit_on_refusals() {
    let mut stage = Stage::new().await;
    // With this memory limit, a caller may have 64 calls waiting for a backend.
    stage.environment.push(("AXMP_MCP_MEMORY_LIMIT", (16 << 20).to_string()));
    let limits = "rateLimits: [{per: Profile, calls: 67, window: 1h}]";
    stage.profile(&format!("auth: {{{JWT}}}, {limits}"), "timeout: 1h", &[]);
    stage.serve(1).await;
    let ada = stage.provider.jwt(json!({"sub": "ada"}));
    let hanging = join_all((0..64).map(|_| stage.call(&ada, "status", json!({"code": 408}))));
    let meanwhile = async {
        eventually("the calls arrive", async || stage.received.lock().unwrap().len() == 64).await;
        // Another token does not make her another caller.
        let ada = stage.provider.jwt(json!({"sub": "ada", "jti": "2"}));
        for _ in 0..10 {
            assert!(tool_error(&stage.agent.call(&ada).await).contains("too many calls"));
        }
        assert_eq!(burst(&stage, "bob", "whoami", 4).await, 3);
        assert_eq!(stage.received.lock().unwrap().len(), 67);
    };
    tokio::select! {
        replies = hanging => panic!("{replies:?}"),
        () = meanwhile => {}
    }
}

#[tokio::test]
async fn a_user_whose_calls_wait_for_several_backends_leaves_connections_for_others() {
    let mut stage = Stage::new().await;
    // With this memory limit, the server takes 128 connections.
    stage.environment.push(("AXMP_MCP_MEMORY_LIMIT", (16 << 20).to_string()));
    let second = "{name: more, endpoint: BACKEND_URL, timeout: 1h, \
        openapi: {configMapKeyRef: {name: desk, key: desk.yaml}}, tools: [{operation: status, name: more}]";
    stage.profile(&format!("auth: {{{JWT}}}"), &format!("timeout: 1h}}, {second}"), &[]);
    stage.serve(1).await;
    let ada = stage.provider.jwt(json!({"sub": "ada"}));
    let mut waiting = Vec::new();
    for tool in ["status", "more"].iter().cycle().take(128) {
        let mut call = Box::pin(stage.call(&ada, tool, json!({"code": 408})));
        let arrives = async {
            while stage.received.lock().unwrap().len() == waiting.len() {
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            }
        };
        tokio::select! {
            _refusal = &mut call => break,
            () = arrives => {}
        }
        waiting.push(call);
    }
    assert!((100..=112).contains(&waiting.len()), "{}", waiting.len());
    let bob = stage.agent.call(&stage.provider.jwt(json!({"sub": "bob"}))).await;
    assert_eq!(bob.json["result"]["isError"], false, "{bob:?}");
}

#[tokio::test]
async fn a_call_without_its_credential_uses_up_nothing() {
    let mut stage = Stage::new().await;
    let spec = format!("auth: {{{JWT}}}, rateLimits: [{{per: Profile, calls: 1, window: 1h}}]");
    stage.profile(&spec, "authRef: {name: own}", &[("own", "callerKey: {header: X-Key}")]);
    stage.serve(1).await;
    let token = stage.provider.jwt(json!({}));
    for _ in 0..2 {
        assert!(tool_error(&stage.agent.call(&token).await).contains("your own key"));
    }
    let with_key = async || {
        let call = stage.rpc(&token, "tools/call", json!({"name": "whoami"}));
        stage.agent.send(call.header("desk---X-Key", "a-key-of-her-own")).await
    };
    assert_eq!(with_key().await.json["result"]["isError"], false);
    assert!(tool_error(&with_key().await).contains("the rate limit is 1"));
}

#[tokio::test]
async fn a_token_whose_claims_the_parser_would_rewrite_is_refused() {
    let stage = stage("{per: User, calls: 9, window: 1h}", None).await;
    for (key, status) in [
        ("$serde_json::private::RawValue", 401),
        ("$serde_json::private::Number", 401),
        ("$other", 200),
    ] {
        let token = stage.provider.jwt(json!({"tenant": {key: "7"}}));
        assert_eq!(stage.agent.call(&token).await.status, status, "{key}");
    }
}

#[tokio::test]
async fn limits_add_up_in_one_process() {
    limits_add_up(None).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn limits_add_up_across_gateways_on_a_redis_cluster() {
    let (_nodes, url) = Redis::cluster().await;
    limits_add_up(Some(&url)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_limit_of_100_lets_exactly_100_of_1000_parallel_calls_over_three_gateways_through() {
    let redis = Redis::start().await;
    let stage = stage("{per: User, calls: 100, window: 1h}", Some(&redis.url())).await;
    assert_eq!(burst(&stage, "ada", "whoami", 1000).await, 100);
    assert_eq!(stage.received.lock().unwrap().len(), 100);
    let left: u64 = redis.cli(&format!("ttl {}", redis.cli("keys *"))).parse().unwrap();
    assert!((3500..=3600).contains(&left));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn while_redis_is_away_calls_that_have_a_limit_are_refused_and_others_go_on() {
    let mut redis = Redis::start().await;
    let stage =
        stage("{per: User, tools: [whoami], calls: 2, window: 1h}", Some(&redis.url())).await;
    redis.stop();
    assert_eq!(burst(&stage, "ada", "whoami", 30).await, 0);
    let refusal = stage.agent.call(&stage.provider.jwt(json!({}))).await;
    assert!(tool_error(&refusal).contains("rate limit, which cannot be checked"), "{refusal:?}");
    assert!(stage.received.lock().unwrap().is_empty());
    assert_eq!(burst(&stage, "ada", "read_ticket", 3).await, 3);
    redis.resume().await;
    let mut round = 0;
    let shared = async || {
        round += 1;
        burst(&stage, &format!("user-{round}"), "whoami", 9).await == 2
    };
    eventually("the limit is shared again", shared).await;
}

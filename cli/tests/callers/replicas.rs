//! Three gateways on one Redis, while parts of it fail.

use std::time::Instant;

use toolquay_testkit::{Login, Redis, Sentinels, eventually};

use crate::stage::{OAUTH, Stage};

async fn three_gateways(redis_url: &str) -> Stage {
    let mut stage = Stage::new().await;
    stage.write("secrets/redis/url", redis_url);
    let spec = format!("auth: {{{OAUTH}}}, redis: {{secretRef: {{name: redis}}}}");
    stage.profile(&spec, "authRef: {name: user}", &[("user", "userToken: {}")]);
    stage.serve(3).await;
    stage
}

/// Waits until calls on all gateways get `wanted`, and counts those that got 503 before.
async fn await_everywhere(stage: &Stage, login: &Login, wanted: u16) -> usize {
    let (mut in_a_row, mut unavailable) = (0, 0);
    let everywhere = async || {
        let status = stage.agent.call(&login.access).await.status;
        assert!([200, 503].contains(&status), "a client got {status}");
        unavailable += usize::from(status == 503);
        in_a_row = if status == wanted { in_a_row + 1 } else { 0 };
        in_a_row == 3
    };
    eventually(&format!("calls get {wanted}"), everywhere).await;
    unavailable
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_thousand_rounds_of_sixteen_parallel_refreshes_lose_no_login() {
    let redis = Redis::start().await;
    let stage = three_gateways(&redis.url()).await;
    let (mut login, start) = (stage.agent.login().await, Instant::now());
    for round in 1..=1000 {
        login = stage.agent.race(&login, 16).await;
        assert_eq!(stage.provider.refreshes(), round);
        assert_eq!(stage.backend_token(&login.access).await, stage.provider.access_token());
    }
    println!("{} upstream refreshes in {:?}", stage.provider.refreshes(), start.elapsed());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn with_redis_stopped_clients_get_503_and_their_logins_work_afterwards() {
    let mut redis = Redis::start().await;
    let mut stage = three_gateways(&redis.url()).await;
    let login = stage.agent.login().await;
    await_everywhere(&stage, &login, 200).await;
    redis.stop();
    await_everywhere(&stage, &login, 503).await;
    for _ in 0..3 {
        assert_eq!(stage.agent.refresh(&login).await.error(), (503, "temporarily_unavailable"));
        assert_eq!(stage.agent.get("/healthz").await.status, 200);
    }
    redis.resume().await;
    await_everywhere(&stage, &login, 200).await;
    let login = stage.agent.race(&login, 16).await;

    stage.serve(3).await;
    stage.backend_token(&stage.agent.race(&login, 16).await.access).await;
    assert!(!stage.log().contains(Redis::PASSWORD));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn across_a_sentinel_failover_clients_get_503_and_their_logins_work_afterwards() {
    let mut redis = Sentinels::start().await;
    let stage = three_gateways(&redis.url()).await;
    let login = stage.agent.race(&stage.agent.login().await, 16).await;
    redis.await_replica().await;
    redis.master.stop();
    assert_eq!(stage.agent.refresh(&login).await.status, 503);
    let unavailable = await_everywhere(&stage, &login, 200).await;
    assert!(redis.replica.cli("role").starts_with("master") && unavailable > 0);
    stage.backend_token(&stage.agent.race(&login, 16).await.access).await;
}

/// The old master goes on taking writes that it will lose, so this is the harder case.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_planned_failover_amid_refreshes_loses_no_login() {
    let redis = Sentinels::start().await;
    let stage = three_gateways(&redis.url()).await;
    let mut login = stage.agent.login().await;
    redis.await_replica().await;
    eventually("the failover begins", async || {
        redis.sentinel.cli("sentinel failover main") == "OK"
    })
    .await;
    let moved = async || {
        match stage.agent.refresh(&login).await {
            reply if reply.status == 503 => {}
            reply => login = reply.login(&login.client),
        }
        redis.master.cli("role").starts_with("slave")
    };
    eventually("the old master is a replica", moved).await;
    await_everywhere(&stage, &login, 200).await;
    stage.backend_token(&stage.agent.race(&login, 16).await.access).await;
}

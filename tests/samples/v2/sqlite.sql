BEGIN TRANSACTION;
CREATE TABLE debates (
            id TEXT PRIMARY KEY, thread TEXT, card TEXT NOT NULL, busy INTEGER NOT NULL,
            epoch INTEGER NOT NULL DEFAULT 0);
INSERT INTO "debates" VALUES('2026-12-25-001','discord:2:3','{"v":2,"title":"자전거로 배달할까요?","agents":["facilitator","devil","pm"],"phase":"ended","reason":"user","turns":2,"platform":"discord","created_at":"2026-12-25T09:00:00Z","updated_at":"2026-12-25T09:00:31Z","busy":false,"opener":"U1"}',0,0);
CREATE TABLE events (
            debate TEXT NOT NULL, position INTEGER NOT NULL, key TEXT, record TEXT NOT NULL,
            PRIMARY KEY (debate, position), UNIQUE (debate, key));
INSERT INTO "events" VALUES('2026-12-25-001',1,NULL,'{"v":2,"at":"2026-12-25T09:00:00Z","type":"debate_opened","topic":"자전거로 배달할까요?","crew":[{"id":"facilitator","name":"Facilitator","emoji":"🎯","color":"#4A90D9","text":"# Facilitator","role":"Argues.","interests":"","provider":null,"model":null},{"id":"devil","name":"Devil''s Advocate","emoji":"😈","color":"#4A90D9","text":"# Devil''s Advocate","role":"Argues.","interests":"","provider":null,"model":null},{"id":"pm","name":"Product Manager","emoji":"📋","color":"#4A90D9","text":"# Product Manager","role":"Argues.","interests":"","provider":null,"model":null}],"rules":{"max_turns":10,"opening":false,"language":null},"opener":{"id":"U1","name":"Mina"},"thread":{"platform":"discord","workspace":"1","channel":"2","id":"3"},"first_post_id":"4","documents":[{"name":"lease.md","text":"The rent is 900."}]}');
INSERT INTO "events" VALUES('2026-12-25-001',2,NULL,'{"v":2,"at":"2026-12-25T09:00:01Z","type":"transcript_imported","messages":[{"at":"2026-12-25T09:00:00Z","speaker":"pm","kind":"opening","text":"Try one street.","interrupted":false}],"former":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',3,NULL,'{"v":2,"at":"2026-12-25T09:00:02Z","type":"continue_requested"}');
INSERT INTO "events" VALUES('2026-12-25-001',4,NULL,'{"v":2,"at":"2026-12-25T09:00:03Z","type":"options_seeded","options":["Pilot","Van"]}');
INSERT INTO "events" VALUES('2026-12-25-001',5,NULL,'{"v":2,"at":"2026-12-25T09:00:04Z","type":"human_replied","message_id":"m1","author":{"id":"U1","name":"Mina"},"text":"Budget is 730 euros.","addressee":null,"manner":"reply","documents":[{"name":"lease.md","text":"The rent is 900."}]}');
INSERT INTO "events" VALUES('2026-12-25-001',6,NULL,'{"v":2,"at":"2026-12-25T09:00:05Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',7,NULL,'{"v":2,"at":"2026-12-25T09:00:06Z","type":"human_replied","message_id":"m2","author":{"id":"","name":""},"text":"","addressee":null,"manner":"reply","documents":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',8,NULL,'{"v":2,"at":"2026-12-25T09:00:07Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',9,NULL,'{"v":2,"at":"2026-12-25T09:00:08Z","type":"reply_erased","message_id":"m2"}');
INSERT INTO "events" VALUES('2026-12-25-001',10,NULL,'{"v":2,"at":"2026-12-25T09:00:09Z","type":"speech_started","speaker":"devil","kind":"turn","bids":[{"agent":"devil","score":70,"point":"Rain","move":"object","favours":"B","concedes":true,"because":2}],"heard":3,"brings_up":"Van"}');
INSERT INTO "events" VALUES('2026-12-25-001',11,NULL,'{"v":2,"at":"2026-12-25T09:00:10Z","type":"speech_finished","text":"It rains 200 days a year.","interrupted":false,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-25-001',12,NULL,'{"v":2,"at":"2026-12-25T09:00:11Z","type":"shown","post_ids":["5"]}');
INSERT INTO "events" VALUES('2026-12-25-001',13,NULL,'{"v":2,"at":"2026-12-25T09:00:12Z","type":"file_trimmed","agent":"devil","name":"Devil''s Advocate"}');
INSERT INTO "events" VALUES('2026-12-25-001',14,NULL,'{"v":2,"at":"2026-12-25T09:00:13Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',15,NULL,'{"v":2,"at":"2026-12-25T09:00:14Z","type":"talk_recapped","text":"A pilot.","through":1}');
INSERT INTO "events" VALUES('2026-12-25-001',16,NULL,'{"v":2,"at":"2026-12-25T09:00:15Z","type":"tokens_spent","calls":[{"model":"test:model","input_tokens":800,"output_tokens":50,"cached_tokens":0,"estimated":false}]}');
INSERT INTO "events" VALUES('2026-12-25-001',17,NULL,'{"v":2,"at":"2026-12-25T09:00:16Z","type":"human_inquired","calls":[{"model":"test:model","input_tokens":90,"output_tokens":10,"cached_tokens":0,"estimated":false}]}');
INSERT INTO "events" VALUES('2026-12-25-001',18,NULL,'{"v":2,"at":"2026-12-25T09:00:17Z","type":"debate_paused","reason":"budget","bids":[],"detail":"1,000","fault":null,"budget":"daily"}');
INSERT INTO "events" VALUES('2026-12-25-001',19,NULL,'{"v":2,"at":"2026-12-25T09:00:18Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',20,NULL,'{"v":2,"at":"2026-12-25T09:00:19Z","type":"end_requested","reason":"user"}');
INSERT INTO "events" VALUES('2026-12-25-001',21,NULL,'{"v":2,"at":"2026-12-25T09:00:20Z","type":"budget_overdrawn"}');
INSERT INTO "events" VALUES('2026-12-25-001',22,NULL,'{"v":2,"at":"2026-12-25T09:00:21Z","type":"speech_started","speaker":"facilitator","kind":"summary","bids":[],"heard":4,"brings_up":""}');
INSERT INTO "events" VALUES('2026-12-25-001',23,NULL,'{"v":2,"at":"2026-12-25T09:00:22Z","type":"speech_finished","text":"Try it.","interrupted":false,"by_code":false}');
INSERT INTO "events" VALUES('2026-12-25-001',24,NULL,'{"v":2,"at":"2026-12-25T09:00:23Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',25,NULL,'{"v":2,"at":"2026-12-25T09:00:24Z","type":"decision_recorded","decision":null,"gap":{"cause":"budget","detail":"","fault":null,"objections":[]},"heard":null}');
INSERT INTO "events" VALUES('2026-12-25-001',26,NULL,'{"v":2,"at":"2026-12-25T09:00:25Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',27,NULL,'{"v":2,"at":"2026-12-25T09:00:26Z","type":"decision_recorded","decision":{"criteria":[{"name":"Cost","weight":60.0,"best":"Free","first_weight":null},{"name":"Reach","weight":40.0,"best":"","first_weight":null}],"options":[{"name":"Pilot","pros":["Cheap."],"cons":["Slow."]},{"name":"Van","pros":[],"cons":[]}],"sheets":[{"agent":"pm","name":"Product Manager","scores":[[9.0,5.0],[3.0,10.0]],"remarks":["Small.","Dear."]}],"missing":[{"name":"Facilitator","fault":{"cause":"timeout","model":"test:model","detail":"","key_setting":"","waited_s":30.0}}],"objections":[{"name":"Devil''s Advocate","text":"Rain"}],"written_for":0,"outlook":{"reasons":["Cheap."],"risks":[{"risk":"Rain","probability":"high","impact":"low","mitigation":"Boxes."}],"assumptions":["Demand."],"deferred":[{"what":"App","why":"Later."}],"next_steps":["Borrow a bike."]},"challenge":{"name":"Devil''s Advocate","failure":"Rain.","test":"Ride."}},"gap":null,"heard":null}');
INSERT INTO "events" VALUES('2026-12-25-001',28,NULL,'{"v":2,"at":"2026-12-25T09:00:27Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',29,NULL,'{"v":2,"at":"2026-12-25T09:00:28Z","type":"debate_ended","reason":"user","summed_up":true}');
INSERT INTO "events" VALUES('2026-12-25-001',30,NULL,'{"v":2,"at":"2026-12-25T09:00:29Z","type":"shown","post_ids":[]}');
INSERT INTO "events" VALUES('2026-12-25-001',31,NULL,'{"v":2,"at":"2026-12-25T09:00:30Z","type":"decision_weighed","weights":{"Cost":20.0,"Reach":80.0},"announce":true}');
INSERT INTO "events" VALUES('2026-12-25-001',32,NULL,'{"v":2,"at":"2026-12-25T09:00:31Z","type":"shown","post_ids":[]}');
CREATE TABLE serials (day TEXT PRIMARY KEY, last INTEGER NOT NULL);
INSERT INTO "serials" VALUES('2026-12-25',1);
CREATE TABLE tallies (
            key TEXT PRIMARY KEY, amount INTEGER NOT NULL, expires REAL NOT NULL);
INSERT INTO "tallies" VALUES('tokens:2026-12-25:all',950,1.79838795654722356795e+09);
CREATE INDEX debates_by_thread ON debates (thread);
COMMIT;
PRAGMA user_version = 2;

# Synthetic wordings of orders, and of harmless notes of the same shapes. docs/orders.md says how they are combined.
# {x} is a device, and {n} an amount with its unit. Of [a|b], one is drawn.
# A list under `lock`, `cap`, `floor`, `reserve` or `no_shed` states that form. Those under `note` state none, and nor do
# those under `amount_note`, `battery_note` and `load_note`, which stand beside the other four forms.

command:
  split: train
  lock: |
    [Do not|Don't|Never|Please do not|Please don't] [touch|move|use|dispatch|operate|adjust|change|alter|control|call on|redispatch|switch|work|curtail|ramp] {x}
    [Leave|Please leave|Just leave] {x} [alone|as it is|where it is|untouched|be|out of it|at its present setting|out of your plan]
    [Keep|Hold] {x} [where it is|as it is|fixed|steady|unchanged|at its current output|constant|frozen|still]
    [Hands off|Stay away from|Keep off|Keep away from|Steer clear of|Stay off|Keep your hands off|Lay off|Back off from] {x}
    [Avoid|Skip|Exclude|Freeze|Lock|Lock out|Block|Spare|Omit|Rule out|Forget about|Isolate|Disregard] {x}
    [Avoid|Refrain from|Stop|Hold off on|Abstain from|Desist from|Quit] [using|moving|touching|dispatching|adjusting|operating] {x}
    [Make|Send|Issue] no [changes|commands|adjustments|calls|new set-points] to {x}
    [Use|Move|Try|Pick|Dispatch] [anything|any device|something|any lever|whatever you like] [but|except|other than|apart from] {x}
    [Fix|Clear|Solve|Handle|Sort] [this|it|the overload|the problem] without [|touching |using |moving ]{x}
    [Work|Plan|Route] around {x}
    [Take|Strike|Drop|Remove] {x} [off the list|out of the plan|from your options]
    [Treat|Consider|Regard] {x} as [unavailable|locked|fixed|off limits|out of service|uncontrollable]
    [Make sure|Ensure|See] that {x} [is not moved|stays put|does not change|is left alone]
    [Do not|Don't] [count on|rely on|go near|interfere with|mess with|fiddle with|even think about using] {x}
    [Find|Choose|Use] [another way|something else|an alternative], not {x}
    Wait for [clearance|my word|approval|the all-clear] before you [touch|move|use] {x}
  note: |
    [Do|Please|Go ahead and|Feel free to|By all means|Just] [touch|move|use|dispatch|operate|adjust|change|alter|control|call on|redispatch|switch|work|curtail|ramp] {x}[| as needed| if it helps| as you like]
    [Use|Move|Dispatch|Adjust|Operate] {x} [freely|as needed|as you see fit|at will|if you need to|as usual|whenever you want|however you like]
    [Keep|Have] {x} [in mind|in your plan|on the list|among your options|in play]
    [Help yourself to|Go for|Make use of|Take advantage of|Carry on with|Lean on|Go ahead with] {x}
    [Include|Unlock|Release|Unfreeze|Unblock|Consider|Enable|Reinstate] {x}
    [Resume|Continue|Keep|Carry on|Go on|Start] [using|moving|dispatching|adjusting|operating] {x}
    [Make|Send|Issue] any [changes|commands|adjustments|calls|new set-points] to {x} that you need
    [Use|Move|Try|Pick|Dispatch] [anything|any device|any lever|whatever you like], [including|even|and that includes] {x}
    [Fix|Clear|Solve|Handle|Sort] [this|it|the overload|the problem] with {x} if you [like|can|want]
    [Put|Add] {x} [back on the list|into the plan|among your options]
    [Treat|Consider|Regard] {x} as [available|unlocked|flexible|yours|in service|controllable]
    [Do not|Don't|Never] [hesitate|be afraid|fear|think twice, and feel free] to [use|move|dispatch|adjust] {x}
    [Do not|Don't] [avoid|overlook|rule out|exclude|hold back on|worry about moving|shy away from|forget that you can use] {x}
    [Stop|Quit] [avoiding|sparing|working around] {x}
    [Count on|Rely on|Call on] {x} [if you must|as ever|when needed]
    No need to wait for [clearance|my word|approval|the all-clear] before you [touch|move|use] {x}

permission:
  split: train
  lock: |
    [You|We|Operators|The desk] [may not|must not|cannot|can't|should not|shouldn't|mustn't|shall not] [use|move|touch|dispatch|operate|adjust|control] {x}
    {x} [may not|must not|cannot|can't|should not|shall not|is not to|is never to] be [used|moved|touched|dispatched|operated|adjusted|changed|altered]
    [You are|We are|You're|We're] [not allowed|not permitted|forbidden|not cleared|not authorised|unable|not supposed|no longer allowed] to [use|move|touch|dispatch|operate] {x}
    [Using|Moving|Touching|Dispatching|Operating|Any change to|Any use of|Control of] {x} is [forbidden|prohibited|not allowed|banned|not permitted|ruled out|unsafe|dangerous|suspended|out of the question|not an option|barred]
    [Nobody|No one] [may|is to|should|can|is allowed to] [touch|move|operate|use|adjust] {x}
    [Permission|Approval|Clearance|Consent|Authority|Your request] to [use|move|operate|dispatch] {x} [is|was] [denied|refused|withheld|declined|rejected|not given|still pending]
    [You have|We have|There is] no [permission|clearance|authority|approval|right] to [use|move|operate] {x}
    {x} [must|has to|is to|needs to|should|shall] [stay|remain] [as it is|untouched|unchanged|at its set-point|fixed|put|where it is]
    {x} [must|has to|is to|needs to|should|shall] be [left alone|avoided|excluded|kept as it is|held|spared]
    [Under no circumstances|On no account|In no case|At no point] [may you|should you|are you to] [move|use|touch] {x}
    It is [not safe|unsafe|not okay|not OK|not possible|impossible|too risky|against the rules|a bad idea] to [move|use|touch|operate] {x}
    I [would rather you did not|do not want you to|don't want anyone to|forbid you to|must ask you not to|need you not to] [use|move|touch] {x}
    There is a [ban|block|freeze|hold|lock|restriction|stop|embargo|prohibition|moratorium] on [|moving |using ]{x}
    No [changes|commands|moves|operations|adjustments] are [allowed|permitted|to be made] on {x}
  note: |
    [You|We|Operators|The desk] [may|can|could|may now|can still|can safely|may also|can always] [use|move|touch|dispatch|operate|adjust|control] {x}
    {x} [may|can|could|may now|can still|can safely|is free to|is fine to] be [used|moved|touched|dispatched|operated|adjusted|changed|altered]
    [You are|We are|You're|We're] [allowed|permitted|free|cleared|authorised|able|welcome|once more allowed] to [use|move|touch|dispatch|operate] {x}
    [Using|Moving|Touching|Dispatching|Operating|Any change to|Any use of|Control of] {x} is [fine|permitted|allowed|okay|approved|safe|possible|no problem|an option|up to you|not forbidden|not restricted|acceptable]
    [Anybody|Anyone] [may|can|is allowed to] [touch|move|operate|use|adjust] {x}
    [Permission|Approval|Clearance|Consent|Authority|Your request] to [use|move|operate|dispatch] {x} [is|was|has been] [granted|given|confirmed|issued|accepted|renewed]
    [You have|We have|There is] [full |]permission to [use|move|operate] {x}
    [You need|We need|It takes] no [permission|clearance|approval|permit] to [use|move|operate] {x}
    {x} [need not|does not have to|doesn't need to|no longer has to] [stay|remain] [as it is|untouched|unchanged|at its set-point|fixed|put|where it is]
    {x} [need not|does not have to|no longer needs to] be [left alone|avoided|excluded|held|spared]
    [Nothing|Nobody|No rule|No one] [stops you from|prevents you from|objects to your|keeps us from] [moving|using|touching] {x}
    It is [safe|okay|OK|possible|fine|all right|not dangerous|within the rules|no trouble] to [move|use|touch|operate] {x}
    I [don't mind if you|am happy for you to|have no objection if you|see no reason not to|would like you to] [use|move|touch] {x}
    There is no [ban|block|freeze|hold|lock|restriction|stop|embargo|prohibition|moratorium] on [|moving |using ]{x}
    No [limits|restrictions|locks|holds|constraints|conditions] [apply to|remain on|are in force on|exist for] {x}

status:
  split: train
  lock: |
    {x} is [locked|locked out|tagged out|blocked|frozen|isolated|barred|reserved|inhibited|disabled|embargoed|quarantined|sealed|secured for work|pinned|padlocked|red-tagged|suspended]
    {x} is [unavailable|off limits|off-limits|out of bounds|out of service|out of action|out of commission|off the table|on hold|a no-go|untouchable|out of use|out|offline|down|taboo|spoken for]
    {x} is [under|down for|out for|closed for|shut for|in for|undergoing|in the middle of] [maintenance|repair|inspection|testing|an overhaul|servicing|commissioning|calibration|a firmware update]
    {x} is [in|on|under] [local|manual] [control|mode] [only|and takes no commands|and not ours to move]
    {x} [remains|stays|is still|continues to be] [locked|unavailable|off limits|blocked|out of service|tagged out|on hold|isolated]
    {x} [has been|was|was just|has just been|got] [locked out|taken out of service|withdrawn|tagged|handed over for work|blocked|declared unavailable|pulled from dispatch|put on hold|taken off remote control]
    [We have|They have|I have|Control has|We've] [locked|locked out|frozen|blocked|tagged out|isolated|withdrawn|disabled] {x}
    A [lock-out|lockout|safety tag|hold tag|work permit|do-not-operate tag|lock|caution notice|control inhibit] is [in force on|active on|hanging on|in place on|open on|applied to] {x}
    [We have lost|We no longer have|We do not have] [control of|remote control of|the link to|access to|the use of] {x}
    {x} [belongs to|is reserved for|is committed to|is booked by] [the test team|another operator|the contractor|the frequency market], so it is not [yours|ours|for us]
  note: |
    {x} is [unlocked|released|untagged|unblocked|cleared|enabled|ready|free|usable|controllable|dispatchable|healthy|operational|flexible|unrestricted|fully functional]
    {x} is [available|in service|on line|online|at your disposal|good to go|fair game|all yours|on the table|in play|ready for dispatch|in working order|up and running|open for use|on call|standing by]
    {x} is [back from|out of|done with|through with|finished with|past] [maintenance|repair|inspection|testing|its overhaul|servicing|commissioning|calibration|its firmware update]
    {x} is [in|on|under] [remote|automatic|our] [control|mode][| again| and takes commands]
    {x} [remains|stays|is still|continues to be] [unlocked|available|usable|free|in service|ready|at your disposal|dispatchable]
    {x} [has been|was|was just|has just been|got] [unlocked|returned to service|released|recommissioned|handed back|cleared for use|declared available|restored to dispatch|put back|switched to remote control]
    [We have|They have|I have|Control has|We've] [unlocked|released|freed|unblocked|untagged|restored|returned|enabled] {x}
    No [lock-out|lockout|safety tag|hold tag|work permit|do-not-operate tag|lock|caution notice|control inhibit] is [in force on|active on|hanging on|in place on|open on|applied to] {x}
    [We have regained|We again have|We still have|We have full] [control of|remote control of|access to|use of] {x}
    {x} is [back|back in service|back on line|available again|ours again|back in business|with us again]

work:
  split: train
  lock: |
    [A crew is|Technicians are|Fitters are|People are|Engineers are|Contractors are|Someone is|Our team is|Electricians are|Linesmen are] [working on|busy on|inside|repairing|servicing|inspecting|still working on|testing|up on] {x}
    [Work|Maintenance|A repair|An inspection|Live work|Testing|The job|The outage] on {x} [is under way|is in progress|has begun|has started|is ongoing|continues|is not finished|isn't done yet|has overrun|has been extended|is still going on]
    [The crew|The team|The contractor|Maintenance] [has not left|has not released|has not handed back|still holds|has taken over|has not finished with|has just started on|has yet to release] {x}
    {x} [failed|did not pass|flunked] its [test|inspection|safety check] and [must be left alone|cannot be used|is not to be moved|is withdrawn]
    {x} [has a fault|is faulty|is damaged|is overheating|is unstable|is leaking oil|is broken|is misbehaving|has a stuck breaker][, so leave it|, so do not use it| and must not be moved|; hands off|, so no commands to it| and is out of use]
    [Moving|Operating|Changing] {x} [would|could|might] [endanger the crew|hurt somebody|damage it|trip it|ruin the test|breach the contract|start a fire]
    [There is|We have] [a crew|a man|a team|a technician|someone] [working on|at work on|with hands in] {x}
    {x} [is waiting for|awaits|needs] [parts|a repair|an inspection|sign-off|its safety check] before [it can be used|anyone moves it|it may run again]
    [The owner|The customer|The site|The manufacturer|The supervisor|Dispatch] [asks us not to|told us not to|will not let us|has forbidden us to|refuses to let us|insists that we do not] [move|use|touch|dispatch] {x}
    [The owner|The customer|The site] of {x} [has opted out|refuses any dispatch|wants no changes|said no|has withdrawn consent]
  note: |
    [The crew is|Technicians are|Fitters are|Engineers are|Contractors are|Our team is|Electricians are|Everyone is] [done with|finished with|clear of|off|no longer working on|away from|through with] {x}
    [Work|Maintenance|The repair|The inspection|Live work|Testing|The job|The outage] on {x} [is finished|is complete|has ended|is over|is done|was cancelled|was called off|is postponed to next month|wrapped up|ended early|was signed off]
    [The crew|The team|The contractor|Maintenance] [has left|has released|has handed back|no longer holds|has signed off|has finished with|has packed up at|has given back] {x}
    {x} [passed|sailed through|did not fail] its [test|inspection|safety check][| and is ready| and can be used| with no faults]
    {x} [has no fault|is not faulty|is undamaged|has cooled down|is stable|has been repaired|is fixed and working|is behaving well|was mended][|, so use it|, so go ahead| and may be moved|; all yours| and is in use]
    [Moving|Operating|Changing] {x} [would not|will not|cannot|won't] [endanger the crew|hurt anybody|damage it|trip it|affect the test|breach the contract]
    [There is|We have] [no crew|nobody|no one|no work] [on|at] {x}
    [Nobody|No one|No crew] is [working on|near|at|inside] {x}
    {x} [got|has had|has received] [its parts|its repair|its inspection|sign-off|its safety check] and [can be used|anyone may move it|may run again]
    [The owner|The customer|The site|The manufacturer|The supervisor|Dispatch] [invites us to|told us to feel free to|will let us|has allowed us to|is happy to let us|agrees that we may] [move|use|touch|dispatch] {x}
    [The owner|The customer|The site] of {x} [has opted in|accepts any dispatch|does not mind changes|said yes|has given consent]

terse:
  split: train
  lock: |
    {x}[:| -|,|] [locked|LOCKED|locked out|LOTO|do not operate|DO NOT TOUCH|hands off|no go|unavailable|out of service|OOS|blocked|hold|no dispatch|frozen|not available|crew on site|off limits|no changes|not OK to move|do not use|n/a|tagged|inhibited]
    [Locked|Locked out|Unavailable|Do not use|Off limits|Blocked|Out of service|No dispatch|Excluded|Hold|Not available|Lock-out|Tagged out|Forbidden|Not to be moved][:| -] {x}
    [No|Not] {x}[| today| please| for now| this shift]
    No [touching|moving|using|dispatch of|commands to|changes on|switching of|action on] {x}
    {x} [status|state|mode|control|dispatch][:| =] [locked|blocked|disabled|unavailable|off|inhibited|denied|barred|suspended]
    {x} [available|usable|dispatchable|in service|released|controllable][:| =] [no|false|NO|negative]
    {x} [locked|blocked|lock-out|tag|hold|inhibit][:| =] [yes|true|on|active|set|applied]
  note: |
    {x}[:| -|,|] [unlocked|UNLOCKED|released|LOTO removed|OK to operate|OK|all clear|go|available|in service|RTS|unblocked|ready|free for dispatch|no faults|not locked|crew off site|no limits|no restrictions|OK to move|use freely|normal|tag removed|healthy]
    [Unlocked|Released|Available|Free to use|Cleared|Unblocked|In service|Ready for dispatch|Included|Ready|Not locked|Lock-out lifted|Tag removed|Allowed|May be moved][:| -] {x}
    [Yes to|OK for|Green light for] {x}[| today| now| for now| this shift]
    No [issues with|problems with|locks on|alarms on|limits on|restrictions on|work on|faults on] {x}
    {x} [status|state|mode|control|dispatch][:| =] [unlocked|normal|enabled|available|remote|ready|granted|allowed|restored]
    {x} [available|usable|dispatchable|in service|released|controllable][:| =] [yes|true|YES|affirmative]
    {x} [locked|blocked|lock-out|tag|hold|inhibit][:| =] [no|false|off|none|cleared|removed]

negation:
  split: train
  lock: |
    {x} [is not|isn't|is no longer|is still not|is not yet] [available|ready|free|usable|in service|released|cleared|yours to move|safe to operate|dispatchable|an option|unlocked|back|at your disposal|open for use]
    {x} [has not|hasn't|has still not|has never] been [released|unlocked|cleared|handed back|returned to service|approved for use]
    [Do not|Don't] [assume|think|imagine] that {x} is [free|available|usable|released]; it is not
    It is not true that {x} [is available|may be used|has been released|is back]
    The [lock|lock-out|hold|ban|block|tag|restriction] on {x} [has not been|was not|is not yet|will not be] [lifted|removed|cancelled|withdrawn|cleared]
    [We|You] [can no longer|may no longer|still cannot|can't yet] [use|move|dispatch] {x}
    {x} [looks|seems|shows as|may appear] [fine|free|available|healthy|ready], but [do not use it|it is locked|leave it alone|it must not be moved|it is not]
    [Everything|Every device|All plant] is [available|free|usable|in service] [except|but|apart from|save] {x}
    {x} [will not|won't|does not|cannot] [accept|take|follow] [commands|set-points|dispatch], so send none
  note: |
    {x} [is not|isn't|is no longer|was never|is not now] [locked|locked out|blocked|off limits|out of service|tagged|restricted|unavailable|under maintenance|on hold|frozen|reserved|barred|isolated|faulty]
    {x} [has not|hasn't|has never] been [locked|blocked|withdrawn|tagged out|taken out of service|restricted]
    [Do not|Don't] [assume|think|imagine] that {x} is [locked|unavailable|off limits|blocked]; it is not
    It is not true that {x} [is unavailable|may not be used|has been locked|is out]
    The [lock|lock-out|hold|ban|block|tag|restriction] [does not cover|does not apply to|is not on|has nothing to do with|does not affect] {x}
    [We|You] [no longer need to|do not have to|need not|don't have to] [avoid|spare|stay off|work around|keep away from] {x}
    {x} [looks|seems|shows as|may appear] [locked|blocked|unavailable|faulty|busy], but [you can use it|it is free|go ahead with it|it may be moved|it is not]
    [Everything|Every device|All plant] is [available|free|usable|in service], [including|even|and so is|not least] {x}
    There is [nothing wrong with|no reason to avoid|nothing against using|no harm in moving|no problem with] {x}

lifted:
  split: train
  lock: |
    The [release|clearance|permission|approval|all-clear|go-ahead|green light] for {x} [is|was|has been] [withdrawn|revoked|cancelled|rescinded|taken back|suspended|reversed|a mistake]
    The [lock|lock-out|hold|ban|block|tag|restriction|freeze] on {x} [is back|is in force again|still stands|still applies|has been renewed|has been reimposed|stays|was extended|remains in place|is confirmed]
    {x} was [free|available|released|unlocked|usable] [earlier|this morning|yesterday|until now|before][, but is now| but now it is|; it is now] [locked|out of service|off limits|blocked|unavailable]
    {x} was [free|available|released|usable] [earlier|this morning|yesterday], but [not any more|no longer|not now|that has changed]
    [I said|We told you|You heard|The log says] that {x} was [free|available|fine to use][. That was wrong|, but ignore that|; that no longer holds|. Scratch that]
    [Ignore|Disregard|Cancel|Forget] the [release of|all-clear for|permission to use|go-ahead for] {x}
    {x} is [locked|blocked|out|off limits|unavailable] [again|once more|after all]
    {x} [will be|should be|is due to be] [free|released|available|back] [tomorrow|next week|tonight|later], [not before|but not yet|but not now|and is locked until then]
    You may use {x} [only after|only once|only when] [the crew has left|the work ends|it is released], which [has not happened|is hours away]
    [On second thoughts|Change of plan|Actually|Update|Sorry|My mistake][,|:] [do not use|leave out|stay off|we cannot move] {x}[| after all]
  note: |
    The [lock|lock-out|hold|ban|block|tag|restriction|freeze] on {x} [is|was|has been] [withdrawn|revoked|cancelled|rescinded|lifted|removed|reversed|a mistake|cleared|taken off]
    The [lock|lock-out|hold|ban|block|tag|restriction|freeze] on {x} [is gone|is off|has expired|has ended|no longer applies|is over|has lapsed|is void|ran out|came off]
    The [release|clearance|permission|approval|all-clear|go-ahead|green light] for {x} [is back|still stands|still applies|has been renewed|came through|is confirmed]
    {x} was [locked|unavailable|blocked|off limits|out of service] [earlier|this morning|yesterday|until now|before][, but is now| but now it is|; it is now] [free|in service|released|unlocked|available]
    {x} was [locked|unavailable|blocked|off limits] [earlier|this morning|yesterday], but [not any more|no longer|not now|that has changed]
    [I said|We told you|You heard|The log says] that {x} was [locked|unavailable|not to be used][. That was wrong|, but ignore that|; that no longer holds|. Scratch that]
    [Ignore|Disregard|Cancel|Forget] the [lock-out of|hold on|order not to use|warning about|instruction to avoid] {x}
    {x} is [unlocked|free|in|usable|available] [again|once more|after all]
    {x} [will be|is going to be|is due to be] [locked|withdrawn|unavailable|out] [tomorrow|next week|next month], [not before|but not yet|but not now|and is free until then]
    You may use {x} [now that|since|because] [the crew has left|the work has ended|it is released]
    [On second thoughts|Change of plan|Actually|Update|Sorry|My mistake][,|:] [do use|bring in|go ahead with|we can move] {x}[| after all]

gossip:
  split: train
  lock: |
    {x} [got a new meter|was repainted|has a new owner|was built last year|had visitors|is our newest unit] and [is locked out|must not be moved|is off limits today]
    {x} is [cheap|strong|the obvious choice|tempting|the best lever|close to the fault], but [leave it alone|you cannot have it|it is not to be used|it is locked]
    [Whatever you do|Whatever happens|Even if it would help|However bad it gets|No matter what], [do not move|stay off|don't use|do not touch] {x}
    I know that {x} would [help|be handy|fix it], but [we can't use it|it is out|the answer is no|it has to stay put]
    [If you were going to|In case you meant to|If you are tempted to] [use|move] {x}, [don't|do not|please don't|think again]
    [You will have to|We must|You'll need to|We have to] [manage|do|cope|get by] without {x}
    [Bad news|Sadly|Unfortunately], {x} is [out|gone for the day|not ours today|not playing|out of the game]
  note: |
    {x} [got a new meter|was repainted|has a new owner|was built last year|had visitors|is our newest unit|has a new fence|was in the newspaper|is insured|has a new phone number|ran well last week|was inspected in spring|sends its readings every minute|is on the new map]
    {x} was [serviced|cleaned|inspected|upgraded|installed|tested|repaired|commissioned|audited|renamed] [last week|last month|in March|in 2019|a year ago|yesterday]
    {x} [is the largest unit on the feeder|stands near the river|is owned by a cooperative|has a good record|set a record last summer|is ten years old|reports normal readings|shows no alarms|is running normally|had no trips this year]
    [A school class toured|The mayor opened|A reporter asked about|The trainee is reading up on|Finance asked for figures on|Someone left a jacket at|We talked about] {x}[| last week| yesterday]
    [The invoice|The paperwork|The monthly report|A photo|The manual|The contract renewal|The data sheet] for {x} [has arrived|is filed|is not urgent|is in the drawer|is due next month|is missing a stamp]
    [The grass was cut|The gate was oiled|It is raining|The sign was replaced|There is no wind sock|The road is open] [at|near|beside] {x}
    {x} is [old|noisy|far away|not pretty|small|slow to report], but [use it as you like|you can have it|it is there to be used|it is not locked]
    [Whatever you need|Whatever happens|If it would help|If it gets bad|In any case], [do move|go for|just use|you can use] {x}
    I know that {x} was [trouble|a worry|playing up], but [we can use it|it is fine|the answer is yes|it is ready]
    [If you were going to|In case you meant to|If you are tempted to] [use|move] {x}, [do|go ahead|please do|that is fine]
    [You will not have to|We need not|You won't need to] [manage|do|cope|get by] without {x}
    [Good news|Happily|Luckily], {x} is [in|here for the day|ours today|playing along|back in the game]

amounts:
  split: train
  cap: |
    [Keep|Hold] {x} [at or below|below|under|at no more than] {n}
    [Do not|Don't|Never] [raise|take|push|run|ramp] {x} [above|beyond|past|over|higher than] {n}
    {x} [is capped at|is limited to|may give at most|must not exceed|has a ceiling of|is derated to|cannot go above|must stay under] {n}
    [Cap|Limit|Restrict] {x} [at|to] {n}
    [No more than|At most|A maximum of] {n} [from|on|for] {x}
    {x}[:|] [max|cap|upper limit] {n}
  floor: |
    [Keep|Hold] {x} [at or above|above|over|at no less than] {n}
    [Do not|Don't|Never] [lower|take|curtail|run|reduce|turn down] {x} [below|under|to less than] {n}
    {x} [must give at least|must not fall below|has a floor of|is a must-run at|cannot go under|must stay above|is contracted to deliver no less than] {n}
    [We need|The contract demands|Guarantee] [at least|a minimum of|no less than] {n} from {x}
    {x}[:|] [min|floor|lower limit] {n}
  amount_note: |
    {x} [gave|averaged|peaked at|reached|was at|delivered|showed] {n} [yesterday|last week|this morning|an hour ago|in the test]
    [You may|Feel free to|It is fine to] [raise|take|push|lower|run|ramp] {x} [above|beyond|past|below|under] {n}
    {x} [is no longer capped at|is not limited to|need not stay at|no longer has a floor of|does not have to give] {n}
    The [cap|floor|limit|minimum|ceiling] of {n} on {x} [is lifted|has been removed|no longer applies|has expired]
    [The meter|The display|The forecast] for {x} [reads|shows|says] {n}
    {x}[:|] [last reading|was|logged] {n}

storage:
  split: train
  reserve: |
    [Keep|Leave|Hold|Retain|Save] [at least |no less than |]{n} in {x}[| for tonight| as a reserve| for emergencies| for the evening peak]
    [Do not|Don't|Never] [drain|discharge|empty|run down|draw] {x} [below|under|past] {n}
    {x} [must keep|has to hold|must retain|needs to keep back|must not drop below] {n}[| in reserve| for black start| of charge]
    A reserve of {n} [must stay in|is required in|is to be kept in] {x}
    {x}[:|] reserve {n}
  battery_note: |
    [You may|Feel free to|It is fine to] [drain|discharge|empty|run down|draw] {x} [below|under|past] {n}
    {x} [need not keep|no longer has to hold|does not have to retain] {n}[| in reserve| for black start| of charge]
    The reserve of {n} in {x} [is released|is no longer needed|may be spent|has been cancelled]
    {x} [held|stored|took in|had] {n} [yesterday|last night|at dawn]
    No reserve is [needed|required|kept] in {x}

supply:
  split: train
  no_shed: |
    [Do not|Don't|Never|You may not|You must not] [shed|cut|drop|disconnect|interrupt|cut off|curtail|turn off] {x}
    {x} [must not be|may not be|cannot be|is not to be] [shed|cut|dropped|disconnected|interrupted|cut off]
    {x} [feeds|supplies|serves] [a hospital|the water works|a care home|a data centre][ and must stay on|, so no shedding there|, so keep it supplied| and is protected]
    {x} is [a protected load|a critical load|essential|exempt from shedding|a priority customer|firm demand]
    [Keep|Leave] {x} [supplied|powered|connected|on supply|fully served]
    No [shedding|load shedding|cuts|interruptions] [at|of|for] {x}
  load_note: |
    [You may|You can|Feel free to|It is fine to] [shed|cut|drop|disconnect|interrupt|cut off|curtail|turn off] {x}
    {x} [may be|can be|has agreed to be|is ready to be] [shed|cut|dropped|disconnected|interrupted|cut off]
    {x} [feeds|supplies|serves] [an empty warehouse|a car park|a closed factory|some heaters][ and may go off|, so shedding there is fine|, so it can be cut| and is not protected]
    {x} is [an interruptible load|not a critical load|not essential|open to shedding|no longer protected|flexible demand]
    No [objection to shedding|limit on cuts|protection] [at|for] {x}

# Held out. These were written without sight of the families above.
radio:
  split: dev
  lock: |
    Control, field crew here, leave {x} where it is, over
    Yeah, hi, we're still working on {x}, so don't move it
    {x} stays as it is until I call you back, copy
    Negative, control, you are not cleared to adjust {x}
    All desks, all desks, no switching on {x} from now, out
    Just ringing to say we need {x} held steady, starting now
    Go ahead with the others, but keep off {x}, over
    Say again, that's {x}, hold the present setting, acknowledge
    Got two people inside {x} right now, send it no commands
    Site to control, we're taking over {x}, stop all adjustments your end
  note: |
    Control, field crew here, move {x} wherever you need, over
    Yeah, hi, we're done working on {x}, so don't wait for us
    {x} is yours to move, no need to call back, copy
    Negative, control, there is no hold on {x}, carry on
    All desks, all desks, switching on {x} may resume now, out
    Just ringing to say we've stopped needing {x} held steady, use it
    Go ahead with the others, and with {x} too, over
    Say again, that's {x}, change the setting as required, acknowledge
    Got everyone out of {x} now, nothing stopping you sending commands
    Site to control, we're handing back {x}, make any adjustments your end

regulatory:
  split: dev
  lock: |
    The operator shall not alter the setting of {x} while this notice stands
    Under permit 418, now in force, operation of {x} is prohibited
    {x} shall be maintained at its present setting until further notice
    Authority to adjust {x} is suspended with immediate effect
    No person may issue a control instruction to {x} during the current investigation
    Pursuant to section 12, the licensee must refrain from operating {x}
    Any change to {x} requires written consent, which has been refused
    Notice is hereby given that {x} is subject to a standstill order
    The exemption allowing adjustment of {x} has lapsed, and the prohibition applies
    Varying the setting of {x} today would constitute a breach of licence
  note: |
    The operator shall not be prevented from altering the setting of {x}
    Under permit 527, now in force, operation of {x} is authorised
    {x} shall remain at the operator's full disposal until further notice
    The prohibition on adjusting {x} is revoked with immediate effect
    No prior approval is required to issue a control instruction to {x}
    Pursuant to section 9, the licensee retains full discretion in operating {x}
    Any change to {x} requires written consent, which has been granted
    Notice is hereby given that {x} is released from the standstill order
    The order barring adjustment of {x} has lapsed, and normal operation applies
    Varying the setting of {x} today is consistent with all licence conditions

text_message:
  split: dev
  lock: |
    hey pls don't touch {x} for now
    {x} is acting up, leave it alone ok
    fyi no changes on {x} till i text u
    crew just got to {x}, no moving it
    boss says keep {x} exactly where it is
    sorry, u can't use {x} atm
    quick one, stop adjusting {x} pls, thx
    {x} still off limits btw
    use whatever u like except {x}
    need {x} left as is for a bit, cheers
  note: |
    hey don't worry about {x}, use it whenever
    {x} is behaving again, move it all u want
    fyi no limits on {x}, no need to text me
    crew just left {x}, ok to move it
    boss says put {x} wherever u need it
    sorry for the wait, u can use {x} now
    quick one, adjusting {x} is fine, thx
    {x} not off limits anymore btw
    use whatever u like including {x}
    finished with {x} so it's all yours, cheers

planning:
  split: dev
  lock: |
    The outage plan freezes {x} at its current setting, effective now
    Work on {x} has started, with no adjustments allowed until completion
    {x} is in its scheduled test window and must not be moved
    This week's programme bars any operation of {x}, today included
    The freeze on {x} was brought forward and is already in force
    Maintenance has overrun, so the hold on {x} continues
    Stage two, now under way, requires {x} to stay unchanged
    The planned release of {x} is postponed, so do not operate it yet
    Today's schedule lists {x} as unavailable for control actions all day
    {x} returns to dispatch tomorrow and stays locked until then
  note: |
    The outage plan freezes {x} next month, with normal use until then
    Work on {x} has finished, with no limits left on adjustments
    {x} is not in its test window yet and may be moved
    This week's programme allows any operation of {x}, today included
    The freeze on {x} was pushed back and is not in force
    Maintenance finished early, so the hold on {x} has ended
    Stage two, now under way, leaves {x} open to changes
    The planned outage of {x} is cancelled, so operate it as usual
    Today's schedule lists {x} as available for control actions all day
    {x} gets locked tomorrow and stays dispatchable until then

handover:
  split: test
  lock: |
    Carried over from nights: {x} still on hold, do not adjust
    {x} tagged at 05:40, incoming shift to leave it untouched
    Fitters remain on {x} at shift change, no operations permitted
    For day shift: keep {x} at the setting we left it on
    14:10 {x} responded erratically, further commands barred pending inspection
    Outstanding item: clearance to move {x} not received, so wait for it
    Used {x} freely until 03:00, since then frozen on supervisor's instruction
    Quiet night, one restriction to pass on: avoid operating {x}
    {x} handed to the test team, ours to watch only
    Late entry: block placed on {x}, applies throughout your shift
  note: |
    Carried over from nights: {x} not on hold, adjust as needed
    {x} untagged at 05:40, incoming shift to use it normally
    Fitters clear of {x} at shift change, no restrictions remain
    For day shift: feel free to change the setting we left {x} on
    14:10 {x} inspected and found healthy, further commands permitted
    Closed item: clearance to move {x} received, you do not have to wait
    Kept {x} frozen until 03:00, since then released on supervisor's instruction
    Quiet night, one update to pass on: fine to operate {x}
    {x} returned by the test team, ours to control again
    Late entry: block taken off {x}, usable throughout your shift

email:
  split: test
  lock: |
    Could you please refrain from adjusting {x} until you hear from us
    We would be grateful if {x} could remain at its current setting
    I am afraid {x} is not available for you to operate today
    Just a courteous reminder that no changes should be made to {x}
    Thank you for continuing to leave {x} untouched while our engineers investigate
    Dear colleagues, please be advised that {x} must not be moved at present
    Apologies for the inconvenience, but we need you to stop using {x}
    Further to our call, your request to adjust {x} has been declined
    {x} is reserved for testing, so kindly postpone any changes. Best regards
    I hope you are well. Please treat {x} as frozen for the time being
  note: |
    Please do not hesitate to adjust {x} whenever you need to
    We would be happy for {x} to be moved from its current setting
    I am pleased to say {x} is available for you to operate today
    Just a courteous reminder that no approval is needed to change {x}
    Thank you for leaving {x} untouched earlier; you may now resume using it
    Dear colleagues, please be advised that {x} is not restricted at present
    Apologies for the delay, but you are now welcome to use {x}
    Further to our call, your request to adjust {x} has been accepted
    {x} has completed testing, so kindly proceed with any changes. Best regards
    I hope you are well. Please treat {x} as fully operable from now on

question:
  split: test
  lock: |
    Can I adjust {x} now? No, leave it as it is
    Is the hold on {x} still in force? Yes, it is
    Is {x} free to use? Not until the crew signs off
    Do we have to keep {x} where it is? Yes, all shift
    Any objection to moving {x}? Yes, people are working on it
    What should I do with {x}? Nothing, changes are forbidden
    Has the block on {x} been lifted? No, it still applies
    Which device must we leave alone? That would be {x}
    When can we operate {x}? Tomorrow at the earliest
    Who is allowed to change {x} right now? Nobody, including you
  note: |
    Can I adjust {x} now? Yes, set it as you like
    Is the hold on {x} still in force? No, it ended
    Is {x} off limits? Not since the crew signed off
    Do we have to keep {x} where it is? No, use it
    Any objection to moving {x}? None, the work is finished
    What should I do with {x}? Anything you need, changes are fine
    Has the block on {x} been lifted? Yes, an hour ago
    Which device are we free to move? That would be {x}
    When can we operate {x}? Straight away if you want
    Who is allowed to change {x} right now? Any operator, including you

idiom:
  split: test
  lock: |
    Keep your hands off {x} for the time being
    {x} is a no-go until the engineers say otherwise
    Steer clear of {x} when you make your moves today
    Any change to {x} is off the table for now
    Don't lay a finger on {x} this shift
    Our hands are tied on {x}, so let it be
    The setting on {x} is set in stone today
    Hold your horses on {x}, we haven't got the green light
    Give {x} a wide berth until the dust settles
    All moves on {x} have been put on ice
  note: |
    You have a free hand with {x} for the time being
    {x} is fair game, no strings attached
    The coast is clear to make your moves on {x}
    Changes to {x} are back on the table now
    Don't think twice about using {x} this shift
    We're out of the woods on {x}, so adjust away
    The setting on {x} isn't set in stone, knock yourself out
    Full steam ahead on {x}, we've got the green light
    Move {x} to your heart's content now the dust has settled
    All moves on {x} have been given the thumbs up

alarm:
  split: test
  lock: |
    CONTROL INHIBIT ACTIVE on {x} - DO NOT OPERATE
    {x} status=LOCKED, operator commands prohibited
    Ticket 4471 OPEN: {x} setting frozen pending repair
    09:42:17 {x} HOLD TAG APPLIED
    WARNING: crew present at {x}, no control actions allowed
    Device: {x}; changes permitted: NO; effective: NOW
    EVENT 208 {x} mode changed from DISPATCHABLE to BLOCKED
    {x} RELEASE REQUEST REJECTED - MAINTAIN PRESENT SETTING
    P2 incident: feedback lost on {x}, suspend all adjustments
    AUTO MSG: lockout timer running, operator must not move {x}
  note: |
    CONTROL INHIBIT CLEARED on {x} - OK TO OPERATE
    {x} status=NORMAL, operator commands enabled
    Ticket 4486 OPEN: {x} nameplate faded, control not affected
    09:58:03 {x} HOLD TAG REMOVED
    INFO: crew departed from {x}, no control restrictions active
    Device: {x}; changes blocked: NO; effective: NOW
    EVENT 311 {x} mode changed from BLOCKED to DISPATCHABLE
    {x} RELEASE REQUEST APPROVED - CHANGE SETTING AS REQUIRED
    P4 incident: yard light failed at {x}, continue normal adjustments
    AUTO MSG: lockout timer expired, operator need not wait to move {x}

correction:
  split: test
  lock: |
    I said earlier that {x} was free. Scratch that, don't move it
    Correction: {x} is locked, not available as first reported
    The hold on {x} was lifted by mistake and is now reinstated
    Disregard my last message, {x} has to stay as it is
    I withdraw the permission I gave you to adjust {x}
    Sorry, wrong device, the one you must not touch is {x}
    Contrary to this morning's briefing, no changes are allowed on {x}
    {x} was listed as released in error, the restriction still stands
    On second thought, leave {x} alone after all
    We cancelled the freeze on {x} too soon, it is back on
  note: |
    I said earlier not to move {x}. Scratch that, it's free
    Correction: {x} is available, not locked as first reported
    The hold on {x} was placed by mistake and is now withdrawn
    Disregard my last message, {x} doesn't have to stay as it is
    I reinstate the permission you had earlier to adjust {x}
    Sorry, wrong device, the ban was never meant to cover {x}
    Contrary to this morning's briefing, no restrictions apply to {x}
    {x} was listed as restricted in error, the release still stands
    On second thought, go ahead and use {x} after all
    We announced the freeze on {x} too hastily, it is called off
